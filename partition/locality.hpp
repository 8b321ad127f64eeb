#pragma once

// Partitioning for a small cut. Everything that takes a communicator is collective.

#include "partition/local_graph.hpp"

namespace tiga::partition {

/// METIS splits a graph that has at most `fitting_size` edges and vertices together, on rank 0. Of
/// a larger one it splits clusters, and no rank holds more than its own part of the graph.
Parts parts_by_locality(comm::Communicator& comm, const LocalGraph& graph, int parts,
                        std::int64_t fitting_size = std::int64_t{1} << 22);

inline std::int64_t work_of(const graph::Csr& csr, std::int64_t row) {
  return Split::Part{.vertices = 1, .edges = csr.degree(row)}.work();
}

/// Each vertex's cluster, from 0 to `count - 1`.
struct Clusters {
  Parts labels;
  std::int32_t count = 0;
};

/// Every vertex alone.
Clusters singletons(comm::Communicator& comm, const LocalGraph& graph);

/// Regions that grow from about `count` random vertices until they meet.
Clusters grow_clusters(comm::Communicator& comm, const LocalGraph& graph, std::int32_t count);

/// Moves destinations to the parts of most of their sources, for as long as that lowers the cut.
void smooth(comm::Communicator& comm, const LocalGraph& graph, Parts& owners, int parts);

/// Moves loosely tied destinations from heavy parts to light ones, if any is far from even.
void rebalance(comm::Communicator& comm, const LocalGraph& graph, const Parts& owners, int parts);

} // namespace tiga::partition
