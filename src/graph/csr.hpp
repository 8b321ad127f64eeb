#pragma once

#include "base/function_ref.hpp"
#include "graph/edge_list.hpp"

namespace tiga::graph {

/// One rank's rows of a stored relation. A row lists its edges in the graph's edge order. Sources
/// below `owned_sources` are the rank's own, and the others are its ghosts.
struct Csr {
  Array<std::int64_t> row_starts{1, 0};
  Array<std::uint32_t> sources;
  std::int64_t owned_sources = 0;
  std::int64_t ghost_sources = 0;
  /// The row of each edge in an edge field. It is empty if that is the edge's position here.
  Array<std::uint32_t> edge_ids = {};

  std::int64_t rows() const { return row_starts.size() - 1; }
  std::int64_t edges() const { return sources.size(); }
  std::int64_t degree(std::int64_t row) const { return row_starts[row + 1] - row_starts[row]; }
  std::span<const std::uint32_t> sources_of(std::int64_t row) const {
    return {sources.data() + row_starts[row], sources.data() + row_starts[row + 1]};
  }
  std::int64_t row_of(std::int64_t position) const {
    return std::ranges::upper_bound(row_starts, position) - row_starts.begin() - 1;
  }
};

/// Writes the local number of each id.
using Localize = FunctionRef<void(const IndexArray& ids, std::uint32_t* local)>;

/// Sorts `edges` stably by row into the arrays of `csr`, and returns their weights in that order.
/// The edge list's memory serves as scratch.
Array<double> sort_into_rows(EdgeList edges, std::int64_t rows, Localize local_row,
                             Localize local_source, Csr& csr);

/// How many of this rank's edges read each owned source, followed by each ghost.
Array<std::int64_t> count_source_uses(const Csr& csr);

} // namespace tiga::graph
