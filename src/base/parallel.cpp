#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include "base/numbers.hpp"

namespace tiga {
namespace {

thread_local int scoped_threads = 1;

/// libgomp's workers do not survive fork(), and a child that waits for them hangs. So they are
/// released before a fork. The libgomp that older versions of Torch bring cannot do that, which is
/// why the function is looked up; a child then works on one thread.
bool workers_are_lost = false;

[[gnu::constructor]] void prepare_for_forks() {
  static const auto release = reinterpret_cast<decltype(&omp_pause_resource_all)>(
      dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
  if (release != nullptr) {
    pthread_atfork([] { release(omp_pause_hard); }, nullptr, nullptr);
  } else {
    pthread_atfork(nullptr, nullptr, [] { workers_are_lost = true; });
  }
}

} // namespace

ThreadScope::ThreadScope(int threads) : previous_(scoped_threads) {
  scoped_threads = threads;
}

ThreadScope::~ThreadScope() {
  scoped_threads = previous_;
}

int thread_count() {
  return scoped_threads;
}

int openmp_threads() {
  return omp_get_max_threads();
}

void parallel_for(std::int64_t tasks, FunctionRef<void(std::int64_t, int)> body) {
  const int threads = thread_count();
  const ThreadScope nested_loops_are_serial(1);
  if (threads == 1 || tasks <= 1 || workers_are_lost) {
    for (std::int64_t task = 0; task < tasks; ++task) {
      body(task, 0);
    }
    return;
  }
  std::atomic<std::int64_t> next = 0;
  std::mutex failure_mutex;
  std::int64_t failed_task = tasks;
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  for (std::int64_t task = next++; task < tasks; task = next++) {
    try {
      body(task, omp_get_thread_num());
    } catch (...) {
      next = tasks;
      const std::scoped_lock lock(failure_mutex);
      if (task < failed_task) {
        failed_task = task;
        failure = std::current_exception();
      }
    }
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

void parallel_ranges(std::int64_t count, std::int64_t grain,
                     FunctionRef<void(std::int64_t, std::int64_t)> body) {
  parallel_for(divide_up(count, grain), [&](std::int64_t task, int) {
    body(task * grain, std::min(count, (task + 1) * grain));
  });
}

} // namespace tiga
