#pragma once

#include <cstdint>
#include <vector>

namespace tiga::partition {

/// Which rank owns each entity. Entities are numbered so that each rank's are consecutive.
class Ownership {
public:
  Ownership() = default;

  /// `starts` has each rank's first entity, and then the number of entities.
  explicit Ownership(std::vector<std::int64_t> starts);

  static Ownership even(std::int64_t entities, int ranks);

  int ranks() const { return static_cast<int>(starts_.size()) - 1; }
  std::int64_t total() const { return starts_.back(); }
  std::int64_t begin(int rank) const { return starts_[rank]; }
  std::int64_t end(int rank) const { return starts_[rank + 1]; }
  std::int64_t count(int rank) const { return end(rank) - begin(rank); }
  int owner(std::int64_t entity) const;

private:
  std::vector<std::int64_t> starts_{0, 0};
};

} // namespace tiga::partition
