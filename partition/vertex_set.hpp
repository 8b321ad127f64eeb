#pragma once

#include <optional>

#include "base/grouping.hpp"
#include "comm/collectives.hpp"
#include "partition/ownership.hpp"

namespace tiga::partition {

/// A graph's vertices, spread over the ranks, with the user's id of each. Entity numbers follow
/// the ids in ascending order. Everything that takes a communicator is collective.
class VertexSet {
public:
  VertexSet() = default;

  /// The distinct ids in any rank's `columns`, roughly evenly spread.
  static VertexSet collect(comm::Communicator& comm, const std::vector<IndexArray>& columns);

  /// The ids from `first` on, evenly spread.
  static VertexSet range(comm::Communicator& comm, std::uint64_t first, std::int64_t count);

  /// The same vertices with other owners.
  VertexSet moved_to(comm::Communicator& comm, const Ownership& ownership) const;

  const Ownership& ownership() const { return ownership_; }

  /// This rank's ids, ascending.
  const Array<std::uint64_t>& ids() const { return ids_; }

  /// The position of `id` among this rank's.
  std::optional<std::int64_t> find(std::uint64_t id) const;

  /// Groups ids by the rank that owns them, or would if they were in the set.
  Grouping group_by_owner(const IndexArray& ids) const;

  /// The entity number of each of the `ascending` ids, or -1 where an id is not in the set.
  Array<std::int64_t> look_up(comm::Communicator& comm,
                              const Array<std::uint64_t>& ascending) const;

private:
  VertexSet(comm::Communicator& comm, Array<std::uint64_t> ids);

  Ownership ownership_;
  Array<std::uint64_t> ids_;
  std::vector<std::uint64_t> splitters_; // an id belongs to the rank that counts those up to it
};

} // namespace tiga::partition
