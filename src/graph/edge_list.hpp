#pragma once

#include <vector>

#include "base/array.hpp"

namespace tiga::graph {

/// Consecutive edges of a graph, with the ids that their source gave them.
struct EdgeBatch {
  IndexArray sources;
  IndexArray destinations;
  Array<double> weights; ///< Empty in a list without weights.

  std::int64_t size() const { return sources.size(); }
  EdgeBatch slice(std::int64_t first, std::int64_t count) const;

  /// Itself, or a copy if it is on disk.
  EdgeBatch on_host() const;
};

/// Moves batches to a scratch file, which lasts as long as they do.
class Spool {
public:
  EdgeBatch put(const EdgeBatch& batch);

private:
  Buffer room_;
};

/// One rank's share of a graph's edges. Every rank has the same number of batches, and the graph's
/// edge order is the first batch of each rank in rank order, then the second of each, and so on.
/// So edges that are delivered batch by batch arrive in edge order, on any number of ranks.
struct EdgeList {
  std::vector<EdgeBatch> batches;
  bool weighted = false;

  std::int64_t size() const;
  std::vector<IndexArray> source_columns() const;
  std::vector<IndexArray> id_columns() const;
};

/// Follows each edge that is not a loop by its reverse, with the weight times `weight_factor`.
EdgeBatch with_reverse_edges(const EdgeBatch& batch, double weight_factor);

} // namespace tiga::graph
