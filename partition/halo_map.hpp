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
};

} // namespace tiga::partition
