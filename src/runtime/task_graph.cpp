#include "runtime/task_graph.hpp"

#include <array>

#include "base/clock.hpp"
#include "device/memory.hpp"

namespace tiga::runtime {

std::string_view name_of(TaskKind kind) {
  constexpr auto names = std::to_array<std::string_view>(
      {"pack", "exchange", "unpack", "interior", "boundary", "pages", "frontier", "components",
       "map", "require", "all_reduce", "loop", "arrange", "copy"});
  return names.at(static_cast<std::size_t>(kind));
}

void Scheduler::run(const TaskGraph& graph) {
  constexpr double interrupt_seconds = 0.05;
  struct Descent {
    int& depth;
    ~Descent() { --depth; }
  } const descent{++depth_};

  for (const Task& task : graph) {
    for (const std::size_t earlier : task.after) {
      if (comm::Transfer* event = graph[earlier].event) {
        comm_.wait(*event);
        drive();
      }
    }
    await_gpu_to_time(task);
    const double began = now();
    if (depth_ == 1 || began > next_interrupt_) {
      next_interrupt_ = began + interrupt_seconds;
      if (depth_ > 1 && comm_.patience().interrupt) {
        comm_.patience().interrupt();
      }
    }
    for (const Transient& transient : task.allocates) {
      if (transient.buffer->data() == nullptr) {
        *transient.buffer =
            (transient.is_pageable ? device::pageable_buffer
                                   : device::passing_buffer)(device_, transient.bytes);
      }
    }
    task.start();
    if (task.event != nullptr) {
      flights_.push_back({&task, began});
      drive();
      continue;
    }
    for (Buffer* buffer : task.frees) {
      *buffer = {};
    }
    await_gpu_to_time(task);
    const double ended = now();
    trace_.add(name_of(task.kind), began, ended);
    if (task.kind == TaskKind::interior) {
      overlap_seconds_ += (flights_.empty() ? std::max(last_landing_, began) : ended) - began;
    }
    arranging_seconds_ += task.kind == TaskKind::arrange && depth_ == 1 ? ended - began : 0;
  }
}

/// For a trace, and for the overlap of a call outside loops, whose host would only wait meanwhile.
void Scheduler::await_gpu_to_time(const Task& task) {
  const bool overlaps = task.kind == TaskKind::interior && depth_ == 1 && !flights_.empty();
  if (device_.is_gpu() && (overlaps || trace_.is_recording())) {
    comm_.finish(device_, [&] { drive(); });
  }
}

void Scheduler::drive() {
  std::erase_if(flights_, [&](const Flight& flight) {
    const bool landed = comm_.poll(*flight.task->event);
    if (landed) {
      last_landing_ = now();
      trace_.add(name_of(flight.task->kind), flight.began, last_landing_, Trace::Track::messages);
    }
    return landed;
  });
}

} // namespace tiga::runtime
