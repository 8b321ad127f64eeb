#pragma once

// All of these are collective. Those that take a LocalGraph need it in ranges.

#include "partition/local_graph.hpp"

namespace tiga::partition {

inline constexpr int most_parts = 1 << 16;

/// What a vertex costs, in edges. A step reads and writes a few values for each vertex.
inline double vertex_cost(Partition partition) {
  return partition == Partition::edges ? 1.0 / 1024 : 2.0;
}

/// Chooses ranges of `destinations`, the vertices that `edges` end in. Edges are counted exactly up
/// to 131,071 a rank, and beyond that on a sample of at least 65,536 a rank.
Ownership choose_owners(comm::Communicator& comm, const VertexSet& destinations,
                        const graph::EdgeList& edges, Partition partition);

/// What `automatic` means for this graph; any other partition means itself.
Partition resolve(comm::Communicator& comm, const LocalGraph& graph, Partition partition,
                  int parts);

/// `partition` is resolved. With ranges, the sources of a bipartite graph are split evenly.
Parts assign_parts(comm::Communicator& comm, const LocalGraph& graph, Partition partition,
                   int parts);

std::vector<Split::Part> measure(comm::Communicator& comm, const LocalGraph& graph,
                                 const Parts& owners, int parts);

/// The number of edges of all ranks whose ends are in different parts.
std::int64_t count_cut(comm::Communicator& comm, const LocalGraph& graph, const Parts& owners);

} // namespace tiga::partition
