// This program counts its allocations, so it holds no other test.

#include <cstdlib>
#include <new>

#include "tests/support/support.hpp"

namespace {
thread_local std::int64_t allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  void* memory = std::malloc(size + 1);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

// A sanitizer has a version of its own, whose memory the functions below could not free.
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(size + 1);
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept {
  std::free(memory);
}

namespace tiga::test {
namespace {

TEST_CASE("more steps of a loop allocate nothing more") {
  Runtime runtime({.threads = 2});
  Executable executable(programs::pagerank({.to_tolerance = false}),
                        Graph::read(runtime, "rmat:12"));
  const auto allocations_for = [&](std::int64_t steps) {
    const std::int64_t before = allocations;
    executable.run({{"damping", Tensor::scalar(0.85)}, {"iterations", Tensor::scalar(steps)}});
    return allocations - before;
  };
  allocations_for(1);
  const std::int64_t for_one = allocations_for(1);
  CHECK(for_one > 0);
  CHECK(allocations_for(200) == for_one);
}

} // namespace
} // namespace tiga::test
