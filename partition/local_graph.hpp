#pragma once

#include "graph/csr.hpp"
#include "graph/stored_rows.hpp"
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
  /// The rows of a paged graph, which has no `csr`, `weights` or `halo`.
  std::optional<graph::StoredRows> stored;

  std::int64_t rows() const { return destinations.ids().size(); }
  std::int64_t owned_sources() const { return sources.ids().size(); }
  std::int64_t edges() const { return stored ? stored->edges : csr.edges(); }
};

/// The part, from 0, of each vertex that a rank has. A square graph has the one array twice.
struct Parts {
  Array<std::int32_t> destinations;
  Array<std::int32_t> sources;
};

/// Collective. Cuts the graph into ranges and sends each edge to its owner, one batch at a time. A
/// `partition` that is not one of ranges starts from those of equal work.
LocalGraph place(comm::Communicator& comm, UnplacedGraph graph, Partition partition);

/// Collective. Completes a graph that has its vertices and its row starts, from the entity number
/// of each edge's source.
void link_sources(comm::Communicator& comm, LocalGraph& local, const IndexArray& entities);

/// Collective. The graph of each rank's rows in turn, whose `ids` count the sources of all ranks.
/// Those are the rows, unless their number is given; they are then split evenly.
LocalGraph join_rows(comm::Communicator& comm, const Tensor& row_starts, const Tensor& ids,
                     std::optional<std::int64_t> sources);

/// The part that a job's only rank has of `csr`, which has no ghosts.
LocalGraph place_whole(comm::Communicator& comm, graph::Csr csr);

/// Collective. The entity number of each of a rank's sources, the ghosts too.
Array<std::int64_t> source_entities(comm::Communicator& comm, const LocalGraph& graph);

/// Collective. The smallest id in any rank's `columns` that is not in `vertices`.
std::optional<std::uint64_t> find_stranger(comm::Communicator& comm, const VertexSet& vertices,
                                           const std::vector<IndexArray>& columns);

} // namespace tiga::partition
