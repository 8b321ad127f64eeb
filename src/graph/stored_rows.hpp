#pragma once

#include <string>

#include "base/array.hpp"

namespace tiga::graph {

/// A rank's rows of a graph that stays on disk. The buffers check what they give, but for the
/// order of the row starts. Those by edge are the whole graph's.
struct StoredRows {
  std::string name; ///< For messages.
  std::int64_t rows = 0;
  std::int64_t first_edge = 0;
  std::int64_t edges = 0;
  std::int64_t all_sources = 0;
  Buffer row_starts = {}; ///< int64, for these rows and one more.
  Buffer sources = {};    ///< uint32, by edge.
  Buffer edge_ids = {};   ///< uint32, as in Csr.

  // The prepared layout. These are empty without one.
  Buffer out_degrees = {};    ///< int64, for this rank's sources.
  Buffer source_order = {};   ///< uint32: the sources that have edges, those with most first.
  Buffer sorted_sources = {}; ///< uint32, by edge but in any order within a row: places in that.

  /// Some of the rows, with what they need to be paged.
  StoredRows part(std::int64_t first, std::int64_t count) const;

  /// The starts of `count` rows from `first`, and their end. It throws unless they ascend.
  Array<std::int64_t> read_starts(std::int64_t first, std::int64_t count) const;
};

} // namespace tiga::graph
