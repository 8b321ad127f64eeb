#include "base/budget.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/numbers.hpp"

namespace tiga {
namespace {

constexpr std::size_t mebibyte = 1 << 20;

thread_local Budget* innermost = nullptr;

std::size_t at(const Budget::ByTier& sizes, Tier tier) {
  return sizes.at(static_cast<std::size_t>(tier));
}

} // namespace

Budget* Budget::current() {
  return innermost;
}

std::shared_ptr<void> Budget::charge(Tier tier, std::size_t size) {
  const auto index = static_cast<std::size_t>(tier);
  {
    const std::scoped_lock lock(mutex_);
    if (size > limits_[index] - live_[index]) {
      throw Error(
          ErrorKind::budget,
          fmt::format("{} more bytes do not fit the {} budget of {}, of which {} are in use", size,
                      tier_names[index], limits_[index], live_[index]));
    }
    peak_[index] = std::max(peak_[index], live_[index] += size);
  }
  return {nullptr, [budget = shared_from_this(), index, size](void*) {
            const std::scoped_lock lock(budget->mutex_);
            budget->live_[index] -= size;
          }};
}

Budget::ByTier Budget::live() const {
  const std::scoped_lock lock(mutex_);
  return live_;
}

Budget::ByTier Budget::peak() const {
  const std::scoped_lock lock(mutex_);
  return peak_;
}

BudgetScope::BudgetScope(Budget* budget) : outer_(innermost) {
  innermost = budget == nullptr ? outer_ : budget;
}

BudgetScope::~BudgetScope() {
  innermost = outer_;
}

std::size_t limit_of(Tier tier) {
  return innermost == nullptr ? Budget::unlimited : at(innermost->limits(), tier);
}

std::size_t room_in(Tier tier) {
  const std::size_t limit = limit_of(tier);
  return limit == Budget::unlimited ? limit : limit - at(innermost->live(), tier);
}

Buffer charged(Tier tier, std::size_t size, FunctionRef<Buffer()> allocate) {
  if (innermost == nullptr) {
    return allocate();
  }
  std::shared_ptr<void> charge = innermost->charge(tier, size);
  const auto both = std::make_shared<std::pair<std::shared_ptr<void>, Buffer>>(charge, allocate());
  return {{both, both->second.data()}, size, both->second.device()};
}

bool leaves_room(Tier tier, std::size_t size) {
  return size + (limit_of(tier) / 4) <= room_in(tier);
}

bool overflows(Tier tier, std::size_t size) {
  return innermost != nullptr && innermost->overflows && size > 0 && !leaves_room(tier, size);
}

std::size_t window_bytes() {
  return std::clamp<std::size_t>(room_in(Tier::ram) / 16 / 4096 * 4096, 4096, 8 * mebibyte);
}

void require_budget(std::size_t bytes, std::string_view what) {
  const std::size_t least = round_up(bytes + (8 * mebibyte), mebibyte);
  if (limit_of(Tier::ram) < least) {
    throw Error(
        ErrorKind::budget,
        fmt::format("a memory budget of {:g} MiB is too small for {}; the minimum is {} MiB",
                    static_cast<double>(limit_of(Tier::ram)) / mebibyte, what, least / mebibyte));
  }
}

} // namespace tiga
