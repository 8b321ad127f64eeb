#include "runtime/task_graph.hpp"

#include <array>

#include "base/clock.hpp"
#include "base/recycling.hpp"

namespace tiga::runtime {

std::string_view name_of(TaskKind kind) {
  constexpr auto names =
      std::to_array<std::string_view>({"pack", "exchange", "unpack", "interior", "boundary", "map",
                                       "all_reduce", "loop", "arrange", "copy"});
  return names.at(static_cast<std::size_t>(kind));
}

void Scheduler::run(const TaskGraph& graph) {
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
    const double began = now();
    for (const Transient& transient : task.allocates) {
      *transient.buffer = recycled_buffer(transient.bytes);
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
    const double ended = now();
    trace_.add(name_of(task.kind), began, ended);
    if (task.kind == TaskKind::interior) {
      overlap_seconds_ += (flights_.empty() ? std::max(last_landing_, began) : ended) - began;
    }
    arranging_seconds_ += task.kind == TaskKind::arrange && depth_ == 1 ? ended - began : 0;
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
