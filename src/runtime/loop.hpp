#pragma once

#include "runtime/plan.hpp"

namespace tiga::runtime {

/// A planned loop. Each step ends by swapping the new state with the old.
struct Loop {
  const ir::Op* op;
  TaskGraph condition;
  TaskGraph body;
  std::vector<Buffer*> state;
  std::vector<Buffer*> next;
  const Buffer* bound;
  const Buffer* goes_on; ///< Null without a condition.
  const Buffer* steps;
  const Buffer* live; ///< A boolean for the loop's own use.
  bool reports;
  bool is_paged;

  /// Collective.
  void run(const Environment& environment, Scheduler& scheduler) const;

private:
  void swap_state() const;
  bool can_run_ahead(const comm::Communicator& comm) const;
  void run_ahead(const Environment& environment, Scheduler& scheduler, std::int64_t limit) const;
  void report(const Environment& environment, std::int64_t done, std::int64_t limit) const;
};

} // namespace tiga::runtime
