#pragma once

#include "comm/collectives.hpp"
#include "partition/ownership.hpp"

namespace tiga::partition {

/// Who sends which rows to whom, so that each rank has its ghosts: the sources that its edges read
/// and another rank owns. It is a plan and holds no values. It serves in both directions.
struct HaloMap {
  /// A peer's stretch of `send_rows`, or of the ghosts in the order of their arrival.
  struct Peer {
    int rank;
    std::int64_t first;
    std::int64_t count;
  };

  std::vector<Peer> sends; ///< In rank order, without peers that get nothing.
  std::vector<Peer> receives;
  Array<std::uint32_t> send_rows;

  /// The place of each arriving ghost. It is empty if they arrive in place.
  Array<std::uint32_t> ghost_places;

  std::int64_t ghosts() const {
    return receives.empty() ? 0 : receives.back().first + receives.back().count;
  }

  /// Collective. The map for a rank that needs the `ascending` entities as its ghosts.
  static HaloMap request(comm::Communicator& comm, const Ownership& ownership,
                         const Array<std::int64_t>& ascending);

  // These are collective and wait. They serve set-up, on a map whose ghosts arrive in place.

  /// The `owned` rows, followed by the ghosts'.
  Buffer with_ghosts(comm::Communicator& comm, const Buffer& owned, std::size_t row_bytes) const;

  template <class T> Array<T> with_ghosts(comm::Communicator& comm, const Array<T>& owned) const {
    return Array<T>(with_ghosts(comm, owned.buffer(), sizeof(T)));
  }

  /// The reverse, in place: the owner of each ghost folds its row into the owned one, in rank
  /// order. A row has `width` elements. Returns the owned rows.
  Buffer fold_ghosts(comm::Communicator& comm, const Buffer& rows, Fold fold, DType dtype,
                     std::int64_t width) const;

  template <class T>
  Array<T> fold_ghosts(comm::Communicator& comm, const Array<T>& rows, Fold fold) const {
    return Array<T>(fold_ghosts(comm, rows.buffer(), fold, dtype_of<T>(), 1));
  }
};

} // namespace tiga::partition
