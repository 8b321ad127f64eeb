#include "runtime/loop.hpp"

#include "base/fail.hpp"
#include "comm/collectives.hpp"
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

void Step::swap_state() const {
  for (std::size_t index = 0; index < state.size(); ++index) {
    std::swap(*state[index], *next[index]);
  }
}

void Step::run(Scheduler& scheduler) const {
  for (const std::size_t part : in_place) {
    *next[part] = *state[part];
  }
  scheduler.run(tasks);
  swap_state();
}

std::int64_t bound_of(comm::Communicator& comm, const ir::Op& loop, const Buffer& bound) {
  const auto limit = value_in<std::int64_t>(comm, &bound);
  if (comm.size() > 1) {
    comm::require_same(comm, fmt::format("the bound of {}", ir::describe(loop)),
                       std::to_string(limit));
  }
  if (limit < 0) {
    reject("{}: its bound is {}, but cannot be negative", ir::describe(loop), limit);
  }
  return limit;
}

bool Loop::holds(comm::Communicator& comm, std::int64_t done) const {
  const bool here = goes_on == nullptr || value_in<bool>(comm, goes_on);
  if (may_disagree) {
    comm::require_same(comm,
                       fmt::format("the condition of {} after {} steps; fold what it depends on "
                                   "with all_reduce",
                                   ir::describe(*op), done),
                       here ? "true" : "false");
  }
  return here;
}

void Loop::report(const Environment& environment, std::int64_t done, std::int64_t limit) const {
  if (reports) {
    environment.progress("iterating", done, goes_on == nullptr ? limit : 0);
  }
}

/// An inner loop, a page and a staged message all need the host in each step.
bool Loop::can_run_ahead(const comm::Communicator& comm) const {
  const auto waits = [](const Task& task) {
    return task.kind == TaskKind::loop || task.kind == TaskKind::require ||
           task.kind == TaskKind::components;
  };
  return live->device().is_gpu() && !is_paged && !may_disagree && kept.empty() &&
         (comm.size() == 1 || comm.transport().gpu()) && std::ranges::none_of(condition, waits) &&
         std::ranges::none_of(body.tasks, waits);
}

std::int64_t Loop::run(const Environment& environment, Scheduler& scheduler) const {
  comm::Communicator& comm = environment.comm;
  const std::int64_t limit = bound_of(comm, *op, *bound);
  if (can_run_ahead(comm)) {
    return run_ahead(environment, scheduler, limit);
  }
  std::int64_t done = kept.empty() ? 0 : environment.keeper->before(number, kept);
  while (done < limit) {
    scheduler.run(condition);
    if (!holds(comm, done)) {
      break;
    }
    batch->steps = std::min({batch->most_steps, limit - done,
                             kept.empty() ? limit : environment.keeper->steps_until_due(done)});
    for (batch->step = 0; batch->step < batch->steps; ++batch->step) {
      body.run(scheduler);
    }
    report(environment, done += batch->steps, limit);
    if (!kept.empty()) {
      environment.keeper->after_step(number, done, kept);
    }
  }
  if (goes_on != nullptr && comm.size() > 1) {
    comm::require_same(comm, fmt::format("when {} ends", ir::describe(*op)), std::to_string(done));
  }
  device::put(*steps, done);
  return done;
}

/// Queues steps in batches, and lets the GPU decide which of them count. Every rank queues the same
/// ones, so their messages still meet.
std::int64_t Loop::run_ahead(const Environment& environment, Scheduler& scheduler,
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
      body.run(scheduler);
    }
  };
  const bool records = comm.size() == 1 && !environment.trace.is_recording();
  std::optional<device::Recording> recording;
  std::int64_t queued = 0;
  for (std::int64_t most = 2; queued < limit; most = std::min(2 * most, longest_batch)) {
    const std::int64_t count = std::min(most, limit - queued);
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
  const std::int64_t done = goes_on == nullptr ? queued : value_in<std::int64_t>(comm, steps);
  if ((queued - done) % 2 == 1) {
    body.swap_state();
  }
  return done;
}

} // namespace tiga::runtime
