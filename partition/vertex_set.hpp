#pragma once

#include <optional>

#include "base/grouping.hpp"
#include "comm/collectives.hpp"
#include "partition/ownership.hpp"
#include "tiga/tensor.hpp"

namespace tiga::partition {

/// A graph's vertices, spread over the ranks, with the user's id of each. Entity numbers follow
/// the ids in ascending order, unless the set is scattered; then only each rank's own ids ascend.
/// Everything that takes a communicator is collective.
class VertexSet {
public:
  VertexSet() = default;

  /// The distinct ids in any rank's `columns`, roughly evenly spread.
  static VertexSet collect(comm::Communicator& comm, const std::vector<IndexArray>& columns);

  /// The ids from `first` on, evenly spread.
  static VertexSet range(comm::Communicator& comm, std::uint64_t first, std::int64_t count);

  /// Each rank's `ascending` ids. It is scattered unless they ascend from rank to rank too, and has
  /// no order of ids to go back to.
  static VertexSet of(comm::Communicator& comm, Array<std::uint64_t> ascending);

  /// The same vertices in other ranges.
  VertexSet moved_to(comm::Communicator& comm, const Ownership& ownership) const;

  /// The same vertices, scattered: each of this rank's goes to its rank in `owners`.
  VertexSet scattered_to(comm::Communicator& comm, const Array<std::int32_t>& owners) const;

  /// The set that this one was scattered from, or else itself. Files are in its order.
  const VertexSet& in_id_order() const;

  /// Collective. They move a row for each vertex between that set and this.
  Tensor from_id_order(const Tensor& rows) const;
  Tensor to_id_order(const Tensor& rows) const;

  const Ownership& ownership() const { return ownership_; }

  /// This rank's ids, ascending.
  const Array<std::uint64_t>& ids() const { return ids_; }

  /// The position of `id` among this rank's.
  std::optional<std::int64_t> find(std::uint64_t id) const;

  // These two need a set that is not scattered.

  /// Groups ids by the rank that owns them, or would if they were in the set.
  Grouping group_by_owner(const IndexArray& ids) const;

  /// The entity number of each of the `ascending` ids, or -1 where an id is not in the set.
  Array<std::int64_t> look_up(comm::Communicator& comm,
                              const Array<std::uint64_t>& ascending) const;

private:
  struct Scattering;

  VertexSet(comm::Communicator& comm, Array<std::uint64_t> ids);

  Ownership ownership_;
  Array<std::uint64_t> ids_;
  std::vector<std::uint64_t> splitters_; // an id belongs to the rank that counts those up to it
  std::shared_ptr<const Scattering> scattering_;
};

} // namespace tiga::partition
