#pragma once

#include "base/function_ref.hpp"
#include "graph/edge_list.hpp"

namespace tiga::graph {

struct Csr;

/// Sources that follow a rule, and take no memory for each edge. Step `k` of a row reads the source
/// `base + offsets[first + k]`. The offsets begin with 0, 1, 2 and so on, so a row whose `first` is
/// 0 is a range. Neither end of the ranges ever falls from one row to the next.
struct Patterns {
  struct Row {
    std::int32_t base;
    std::uint32_t first;
  };

  Array<Row> rows;
  Array<std::int32_t> offsets;
  std::int64_t ranges = 0; ///< How many of the rows are.

  // A transposed relation keeps the edge fields of its `original`. An edge's row in those is its
  // source's origin, plus its own row if that is a range, and otherwise its offset's place.
  std::shared_ptr<const Csr> original = {};
  Array<std::int64_t> origins = {};
  Array<std::int32_t> places = {};
};

/// One rank's rows of a relation. A row has its edges in the graph's edge order. Sources below
/// `owned_sources` are the rank's own, and the others are its ghosts.
struct Csr {
  Array<std::int64_t> row_starts{1, 0};
  Array<std::uint32_t> sources; ///< Empty if there are `patterns`.
  std::int64_t owned_sources = 0;
  std::int64_t ghost_sources = 0;
  /// The row of each edge in an edge field. It is empty if that is the edge's position here.
  Array<std::uint32_t> edge_ids = {};
  std::shared_ptr<const Patterns> patterns = {};

  std::int64_t rows() const { return row_starts.size() - 1; }
  std::int64_t edges() const { return patterns ? row_starts.back() : sources.size(); }
  std::int64_t degree(std::int64_t row) const { return row_starts[row + 1] - row_starts[row]; }
  std::span<const std::uint32_t> sources_of(std::int64_t row) const {
    return {sources.data() + row_starts[row], sources.data() + row_starts[row + 1]};
  }

  /// Of the edge at `position`, which is one of `row`'s. These two serve patterns too.
  std::int64_t source(std::int64_t row, std::int64_t position) const {
    if (!patterns) {
      return sources[position];
    }
    const auto [base, first] = patterns->rows[row];
    return base + patterns->offsets[first + position - row_starts[row]];
  }
  std::int64_t field_row(std::int64_t row, std::int64_t position) const {
    if (!patterns || !patterns->original) {
      return edge_ids.empty() ? position : edge_ids[position];
    }
    const std::uint32_t first = patterns->rows[row].first;
    return patterns->origins[source(row, position)] +
           (first == 0 ? row : patterns->places[first + position - row_starts[row]]);
  }

  /// Whether any edge's row in an edge field may differ from its position.
  bool moves_edges() const { return patterns ? patterns->original != nullptr : !edge_ids.empty(); }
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
