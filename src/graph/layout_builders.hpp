#pragma once

#include "graph/layout.hpp"

namespace tiga::graph {

/// Consecutive rows in the new numbering, and how many edges come before them.
struct Block {
  std::int64_t first_row = 0;
  std::int64_t end_row = 0;
  std::int64_t first_edge = 0;
  std::int64_t end_edge = 0;
};

/// Each of these fills the tables, the edge ids and the visits of `layout`.
void fill_rows(Layout& layout, const Csr& csr, const Renumbering& renumbering,
               const LayoutRequest& request, const std::vector<Block>& blocks);
void fill_slices(Layout& layout, const Csr& csr, const Renumbering& renumbering,
                 const LayoutRequest& request, const std::vector<Block>& blocks);

/// Starts loading the edges of a row that a loop over renumbered rows will soon reach.
inline void prefetch_rows(const Csr& csr, const Renumbering& renumbering, std::int64_t row) {
  constexpr std::int64_t lookahead = 8;
  if (renumbering.moves() && row + (2 * lookahead) < csr.rows()) {
    __builtin_prefetch(&csr.row_starts[renumbering.old_rows[row + (2 * lookahead)]]);
    __builtin_prefetch(csr.sources.data() + csr.row_starts[renumbering.old_rows[row + lookahead]]);
  }
}

} // namespace tiga::graph
