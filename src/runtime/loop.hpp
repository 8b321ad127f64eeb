#pragma once

#include "runtime/plan.hpp"

namespace tiga::runtime {

/// A part of a loop's state. In a renumbered space, `old_rows` has the caller's row of each.
struct StatePart {
  ir::TensorType type;
  const Buffer* buffer;
  IndexArray old_rows;
};

/// Sees the state of the program's outermost loops, which are numbered from 0. The calls that take
/// it are collective.
class LoopKeeper {
public:
  virtual ~LoopKeeper() = default;

  /// It may overwrite the first state with that after some steps, and returns their number.
  virtual std::int64_t before(int loop, std::span<const StatePart> state) = 0;

  /// How many more steps can pass before it must see the state. It may see it sooner.
  virtual std::int64_t steps_until_due(std::int64_t done) const = 0;
  virtual void after_step(int loop, std::int64_t done, std::span<const StatePart> state) = 0;
};

/// Tasks that turn a state into the next one.
struct Step {
  TaskGraph tasks;
  std::vector<Buffer*> state;
  std::vector<Buffer*> next;
  std::vector<std::size_t> in_place; ///< The parts whose next value overwrites the present one.

  void swap_state() const;
  void run(Scheduler& scheduler) const;
};

/// Collective. A loop's bound, which must be the same on all ranks.
std::int64_t bound_of(comm::Communicator& comm, const ir::Op& loop, const Buffer& bound);

/// Consecutive steps, whose blocks a wavefront takes in another order. Only after the last of them
/// is the state that of one step.
struct Batch {
  std::int64_t most_steps = 1;
  std::int64_t steps = 1; ///< Of the present batch.
  std::int64_t step = 0;  ///< The present one of those.
};

/// A planned loop.
struct Loop {
  const ir::Op* op = nullptr;
  TaskGraph condition = {};
  Step body = {};
  std::shared_ptr<Batch> batch = std::make_shared<Batch>(); ///< The body's tasks may read it.
  const Buffer* bound = nullptr;
  const Buffer* goes_on = nullptr; ///< Null without a condition.
  Buffer* steps = nullptr;
  const Buffer* live = nullptr; ///< A boolean for the loop's own use.
  bool reports = false;
  bool is_paged = false;
  bool may_disagree = false; ///< Whether the condition is not known to be the same on all ranks.
  int number = 0;
  std::vector<StatePart> kept = {}; ///< The state, if the environment's keeper is to see it.

  /// Collective. Returns the number of steps.
  std::int64_t run(const Environment& environment, Scheduler& scheduler) const;

private:
  bool holds(comm::Communicator& comm, std::int64_t done) const;
  bool can_run_ahead(const comm::Communicator& comm) const;
  std::int64_t run_ahead(const Environment& environment, Scheduler& scheduler,
                         std::int64_t limit) const;
  void report(const Environment& environment, std::int64_t done, std::int64_t limit) const;
};

} // namespace tiga::runtime
