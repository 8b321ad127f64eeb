#include "runtime/loop.hpp"

#include "base/fail.hpp"
#include "device/kernel.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"

namespace tiga::runtime {
namespace {

/// Even, so that a batch leaves the state where it found it, and can be recorded.
constexpr std::int64_t longest_batch = 16;

template <class T> T value_in(comm::Communicator& comm, const Buffer* buffer) {
  comm.finish(buffer->device());
  return device::value_in<T>(*buffer);
}

} // namespace

void Loop::swap_state() const {
  for (std::size_t index = 0; index < state.size(); ++index) {
    std::swap(*state[index], *next[index]);
  }
}

void Loop::report(const Environment& environment, std::int64_t done, std::int64_t limit) const {
  if (reports) {
    environment.progress("iterating", done, goes_on == nullptr ? limit : 0);
  }
}

/// An inner loop, a page and a staged message all need the host in each step.
bool Loop::can_run_ahead(const comm::Communicator& comm) const {
  const auto is_loop = [](const Task& task) { return task.kind == TaskKind::loop; };
  return live->device().is_gpu() && !is_paged && (comm.size() == 1 || comm.transport().gpu()) &&
         std::ranges::none_of(condition, is_loop) && std::ranges::none_of(body, is_loop);
}

void Loop::run(const Environment& environment, Scheduler& scheduler) const {
  const auto limit = value_in<std::int64_t>(environment.comm, bound);
  if (limit < 0) {
    reject("{}: its bound is {}, but cannot be negative", ir::describe(*op), limit);
  }
  if (can_run_ahead(environment.comm)) {
    return run_ahead(environment, scheduler, limit);
  }
  std::int64_t done = 0;
  while (done < limit) {
    scheduler.run(condition);
    if (goes_on != nullptr && !value_in<bool>(environment.comm, goes_on)) {
      break;
    }
    scheduler.run(body);
    swap_state();
    report(environment, ++done, limit);
  }
  device::put(*steps, done);
}

/// Queues steps in batches, and lets the GPU decide which of them count. Every rank queues the same
/// ones, so their messages still meet.
void Loop::run_ahead(const Environment& environment, Scheduler& scheduler,
                     std::int64_t limit) const {
  comm::Communicator& comm = environment.comm;
  const Device gpu = live->device();
  device::put(*live, true);
  device::put(*steps, std::int64_t{0});
  const auto queue = [&](std::int64_t count) {
    const device::Guard guard(*live);
    for (std::int64_t step = 0; step < count; ++step) {
      if (goes_on != nullptr) {
        scheduler.run(condition);
        device::count_step(*live, *steps, *goes_on);
      }
      scheduler.run(body);
      swap_state();
    }
  };
  const bool records = comm.size() == 1 && !environment.trace.is_recording();
  std::optional<device::Recording> recording;
  std::int64_t queued = 0;
  for (std::int64_t batch = 2; queued < limit; batch = std::min(2 * batch, longest_batch)) {
    const std::int64_t count = std::min(batch, limit - queued);
    if (records && !recording && count == longest_batch && limit - queued >= 3 * longest_batch) {
      recording.emplace(gpu, [&] { queue(count); });
    }
    recording&& count == longest_batch ? recording->play() : queue(count);
    report(environment, queued += count, limit);
    if (comm.size() > 1) {
      comm.finish(gpu); // or a lost peer could leave the host stuck before a full queue
    }
    if (goes_on != nullptr && !value_in<bool>(comm, live)) {
      break;
    }
  }
  if (goes_on != nullptr && (queued - value_in<std::int64_t>(comm, steps)) % 2 == 1) {
    swap_state();
  }
}

} // namespace tiga::runtime
