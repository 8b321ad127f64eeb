#pragma once

#include "partition/local_graph.hpp"
#include "storage/text_source.hpp"
#include "storage/vertex_names.hpp"
#include "tiga/progress.hpp"
#include "tiga/read_options.hpp"

namespace tiga::storage {

struct GraphRequest {
  comm::Communicator& comm;
  const ReadOptions& options;
  const Progress& progress;
  graph::Spool* spool = nullptr; ///< Takes the edges, for a graph that may not fit in memory.

  /// What an edge list is to keep of `batch`.
  graph::EdgeBatch kept(const graph::EdgeBatch& batch) const {
    return spool == nullptr ? batch : spool->put(batch);
  }
};

struct LoadedGraph {
  partition::UnplacedGraph graph;
  GraphOrigin origin;
  bool needs_reverses = false; ///< Whether the format lists each undirected edge once.
  std::optional<VertexNames> names = {};
};

/// Throws for MatrixAs::either. It is for a matrix that is not known to be symmetric.
void require_direction(const ReadOptions& options, const std::string& path);

// All of these are collective, and leave each rank with a share of the edges.

/// Reads or generates the graph that `name` stands for.
LoadedGraph load_graph(const GraphRequest& request, const std::string& name);

bool names_a_generator(std::string_view name);
LoadedGraph generate_graph(const GraphRequest& request, const std::string& name);
LoadedGraph read_edge_list(const GraphRequest& request, TextSource& source);
LoadedGraph read_matrix_market(const GraphRequest& request, TextSource& source);
LoadedGraph read_metis(const GraphRequest& request, TextSource& source);
LoadedGraph read_dimacs(const GraphRequest& request, TextSource& source);

/// Whether a file that starts with `text` is DIMACS or PACE. The text is a window of a TextSource.
bool starts_like_dimacs(std::string_view text);

} // namespace tiga::storage
