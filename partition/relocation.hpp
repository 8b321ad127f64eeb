#pragma once

// Graphs whose ranks own any vertices, and not ranges of them.

#include <functional>

#include "partition/local_graph.hpp"

namespace tiga::partition {

/// Collective. Moves each vertex of a graph in ranges to its rank in `owners`, with its row.
LocalGraph relocate(comm::Communicator& comm, LocalGraph graph, const Parts& owners);

/// A rank's part of a graph that it also has whole.
struct Share {
  LocalGraph local;
  /// For each of its edges, the row in the whole graph's fields.
  std::function<IndexArray()> edge_rows;
};

/// Collective. `team` has the rank that gets each part, and its ranks must pass the same. A job may
/// have several teams, each with a graph of its own; it then has those graphs side by side.
Share take_share(comm::Communicator& comm, const graph::Csr& whole, const Parts& parts,
                 const std::vector<int>& team);

} // namespace tiga::partition
