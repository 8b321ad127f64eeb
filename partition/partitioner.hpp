#pragma once

#include "graph/edge_list.hpp"
#include "partition/vertex_set.hpp"
#include "tiga/partition.hpp"

namespace tiga::partition {

/// Collective. Chooses the owners of `destinations`, the vertices that `edges` end in. Edges are
/// counted exactly up to 131,071 a rank, and beyond that on a sample of at least 65,536 a rank.
Ownership choose_owners(comm::Communicator& comm, const VertexSet& destinations,
                        const graph::EdgeList& edges, Partition partition);

} // namespace tiga::partition
