#pragma once

#include "graph/layout.hpp"
#include "partition/halo_map.hpp"

namespace tiga::partition {

/// A rank's nodes in another order, and the halo map that goes with it.
struct NodeOrder {
  graph::Renumbering renumbering;
  HaloMap halo;
  bool by_degree = false; ///< The same on all ranks. The rest is only for such an order.
  /// The same in two messages: the few first ghosts, which most edges read, and then the others.
  /// Each map counts its ghosts from 0.
  HaloMap early = {};
  HaloMap late = {};
};

/// Numbers the owned nodes, and apart from them the ghosts, by falling out-degree, so that the
/// sources that are read most share cache lines and tiles. The degrees must count the edges of all
/// ranks: the two ends of a message then find the same order for it by themselves. Collective.
NodeOrder order_by_degree(comm::Communicator& comm, const HaloMap& halo,
                          const Array<std::int64_t>& owned_degrees,
                          const Array<std::int64_t>& ghost_degrees);

} // namespace tiga::partition
