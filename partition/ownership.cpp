#include "partition/ownership.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace tiga::partition {

Ownership::Ownership(std::vector<std::int64_t> starts) : starts_(std::move(starts)) {
  ensure(starts_.size() >= 2 && starts_.front() == 0 && std::ranges::is_sorted(starts_),
         "the ranks' ranges start at 0 and ascend");
}

Ownership Ownership::even(std::int64_t entities, int ranks) {
  std::vector<std::int64_t> starts;
  for (std::int64_t rank = 0; rank <= ranks; ++rank) {
    starts.push_back((rank * (entities / ranks)) + std::min(rank, entities % ranks));
  }
  return Ownership(std::move(starts));
}

int Ownership::owner(std::int64_t entity) const {
  ensure(entity >= 0 && entity < total(), "an entity is in range");
  return static_cast<int>(std::ranges::upper_bound(starts_, entity) - starts_.begin()) - 1;
}

} // namespace tiga::partition
