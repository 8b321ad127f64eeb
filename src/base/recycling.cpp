#include "base/recycling.hpp"

#include <algorithm>
#include <bit>
#include <list>
#include <mutex>

#include <pthread.h>

#include "base/memory.hpp"
#include "base/numbers.hpp"

namespace tiga {
namespace {

constexpr std::size_t smallest_recycled = std::size_t{1} << 17;

class Pool {
public:
  /// It is never destroyed, since buffers can be freed while the process exits.
  static Pool& shared() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  std::mutex& mutex() { return mutex_; }

  Buffer take(std::size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(waiting_, size, &Buffer::size);
    if (found == waiting_.end()) {
      shrink_to(bytes_ - std::min(bytes_, size));
      return Buffer::allocate(size);
    }
    Buffer buffer = std::move(*found);
    waiting_.erase(found);
    bytes_ -= size;
    return buffer;
  }

  void give(Buffer buffer) {
    const std::scoped_lock lock(mutex_);
    bytes_ += waiting_.emplace_front(std::move(buffer)).size();
    shrink_to(most_bytes_);
  }

private:
  void shrink_to(std::size_t bytes) {
    for (; bytes_ > bytes; waiting_.pop_back()) {
      bytes_ -= waiting_.back().size();
    }
  }

  std::mutex mutex_;
  std::list<Buffer> waiting_; // the newest first
  std::size_t bytes_ = 0;
  std::size_t most_bytes_ = machine_memory() / 16;
};

/// Handlers that are registered later lock first, so a caller can hold its own lock around ours.
[[gnu::constructor]] void guard_pool_across_forks() {
  const auto unlock = [] { Pool::shared().mutex().unlock(); };
  pthread_atfork([] { Pool::shared().mutex().lock(); }, unlock, unlock);
}

} // namespace

Buffer recycled_buffer(std::size_t size) {
  if (size < smallest_recycled) {
    return Buffer::allocate(size);
  }
  // Eight sizes to each doubling, so that graphs of nearly one size share buffers.
  Buffer whole = Pool::shared().take(round_up(size, std::bit_floor(size) / 8));
  std::byte* data = whole.data();
  return {{data, [whole](std::byte*) mutable { Pool::shared().give(std::move(whole)); }}, size};
}

} // namespace tiga
