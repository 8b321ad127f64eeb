#pragma once

#include "graph/layout.hpp"
#include "partition/halo_map.hpp"

namespace tiga::partition {

/// A rank's nodes in another order, and the halo map that goes with it.
struct NodeOrder {
  graph::Renumbering renumbering;
  HaloMap halo;
};

/// Numbers the owned nodes, and apart from them the ghosts, by falling out-degree, so that the
/// sources that are read most share cache lines and tiles. The degrees must count the edges of all
/// ranks: the two ends of a message then find the same order for it without talking.
NodeOrder order_by_degree(const HaloMap& halo, const Array<std::int64_t>& owned_degrees,
                          const Array<std::int64_t>& ghost_degrees);

} // namespace tiga::partition
