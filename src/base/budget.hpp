#pragma once

#include <array>
#include <atomic>
#include <limits>
#include <mutex>
#include <string>
#include <string_view>

#include "base/function_ref.hpp"
#include "tiga/buffer.hpp"

namespace tiga {

enum class Tier : std::uint8_t { ram, device, pinned, nvme };

inline constexpr std::array<std::string_view, 4> tier_names{"ram", "device", "host-pinned", "nvme"};

inline Tier tier_of(Device device) {
  return device.is_gpu() ? Tier::device : Tier::ram;
}

/// Counts the bytes of tensors, temporaries and pages, and limits them. Any thread may use it.
class Budget : public std::enable_shared_from_this<Budget> {
public:
  static constexpr std::size_t unlimited = std::numeric_limits<std::int64_t>::max();

  using ByTier = std::array<std::size_t, tier_names.size()>;

  /// Scratch files go to `folder`, or to the system's folder for them.
  Budget(const ByTier& limits, std::string folder) : limits_(limits), folder_(std::move(folder)) {}

  /// That of this thread's innermost BudgetScope, or null.
  static Budget* current();

  /// The bytes count until the result is dropped. It throws if they do not fit.
  std::shared_ptr<void> charge(Tier tier, std::size_t size);

  const ByTier& limits() const { return limits_; }
  ByTier live() const;
  ByTier peak() const;
  const std::string& folder() const { return folder_; }

  /// Whether arrays that leave too little room go to disk. It is set once a graph is paged.
  std::atomic<bool> overflows = false;

private:
  ByTier limits_;
  std::string folder_;
  mutable std::mutex mutex_;
  ByTier live_{};
  ByTier peak_{};
};

class BudgetScope {
public:
  /// Without a budget, the one around it goes on.
  explicit BudgetScope(Budget* budget);
  ~BudgetScope();
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;

private:
  Budget* outer_;
};

// These are about this thread's budget. Without one, everything is unlimited.

std::size_t limit_of(Tier tier);
std::size_t room_in(Tier tier);

/// The result of `allocate`, whose `size` counts for as long as it lives.
Buffer charged(Tier tier, std::size_t size, FunctionRef<Buffer()> allocate);

/// Whether an array of `size` still leaves a quarter of the limit for pages.
bool leaves_room(Tier tier, std::size_t size);

/// Whether such an array must go to disk.
bool overflows(Tier tier, std::size_t size);

/// How much to take at a time of something long: a sixteenth of the room in RAM, within bounds.
std::size_t window_bytes();

/// Throws unless the limit holds `bytes`, which a rank needs for `what`, beside the least that
/// paging works with. The message has the limit that would do.
void require_budget(std::size_t bytes, std::string_view what);

} // namespace tiga
