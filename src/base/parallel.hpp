#pragma once

#include <cstdint>

#include "base/function_ref.hpp"

namespace tiga {

/// Sets how many threads parallel_for uses when it is called from this thread, until destroyed.
class ThreadScope {
public:
  explicit ThreadScope(int threads);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

private:
  int previous_;
};

/// The threads of the innermost ThreadScope, or 1.
int thread_count();

/// What OpenMP would use on this thread, as its variables and other libraries have set it.
int openmp_threads();

/// Runs `body(task, thread)` for each task in [0, tasks), handing tasks out in rising order to
/// whichever thread is free. Thread 0 is the caller. If tasks throw, the exception of the lowest
/// one is rethrown, so the outcome does not depend on timing.
void parallel_for(std::int64_t tasks, FunctionRef<void(std::int64_t task, int thread)> body);

/// Runs `body(begin, end)` over [0, count) in ranges that start at multiples of `grain`.
void parallel_ranges(std::int64_t count, std::int64_t grain,
                     FunctionRef<void(std::int64_t begin, std::int64_t end)> body);

/// A grain at which a loop of a few instructions an element outweighs handing out a task.
inline constexpr std::int64_t light_grain = 1 << 15;

} // namespace tiga
