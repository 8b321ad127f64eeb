#pragma once

#include "graph/csr.hpp"
#include "partition/halo_map.hpp"
#include "partition/vertex_set.hpp"
#include "tiga/partition.hpp"

namespace tiga::partition {

/// A graph before its edges have gone to their owners. Every id of an edge is in its set.
struct UnplacedGraph {
  graph::EdgeList edges;
  VertexSet destinations;
  std::optional<VertexSet> sources = {}; ///< Only a bipartite graph has sources of their own.
};

/// One rank's part of a graph: its destinations, with all the edges that end in them.
struct LocalGraph {
  VertexSet sources;
  VertexSet destinations;
  bool bipartite = false;
  graph::Csr csr;
  std::optional<Array<double>> weights; ///< In the order of `csr`.
  HaloMap halo;
  std::int64_t total_edges = 0;
};

/// Collective. Partitions the graph and sends each edge to its owner, one batch at a time.
LocalGraph place(comm::Communicator& comm, UnplacedGraph graph, Partition partition);

/// The part that a job's only rank has of `csr`, which has no ghosts.
LocalGraph place_whole(comm::Communicator& comm, graph::Csr csr);

/// Collective. The smallest id in any rank's `columns` that is not in `vertices`.
std::optional<std::uint64_t> find_stranger(comm::Communicator& comm, const VertexSet& vertices,
                                           const std::vector<IndexArray>& columns);

} // namespace tiga::partition
