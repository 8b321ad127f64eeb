#include "graph/layout_builders.hpp"

namespace tiga::graph {
namespace {

struct BlockLimits {
  std::int64_t rows;
  std::int64_t edges;
};

/// Enough blocks to keep many threads busy, and none so small that its call shows. Scattered
/// sources want large blocks, because each block pulls every tile through the cache once.
BlockLimits limits_for(const LayoutRequest& request, std::int64_t edges) {
  if (request.kind != LayoutKind::sliced) {
    return {4096, std::clamp<std::int64_t>(edges / 128, 512, 1 << 16)};
  }
  if (request.banded) {
    return {1 << 13, std::clamp<std::int64_t>(edges / 64, 1 << 13, 1 << 18)};
  }
  return {most_slice_block_rows, std::clamp<std::int64_t>(edges / 32, 1 << 13, 1 << 21)};
}

/// There is always a block, so that a fold over no rows still runs and gives its identity.
std::vector<Block> cut_into_blocks(const Csr& csr, const Renumbering& renumbering,
                                   BlockLimits limits) {
  std::vector<Block> blocks(1);
  for (std::int64_t row = 0; row < csr.rows(); ++row) {
    if (const Block last = blocks.back();
        row - last.first_row == limits.rows || last.end_edge - last.first_edge >= limits.edges) {
      blocks.push_back({row, row, last.end_edge, last.end_edge});
    }
    blocks.back().end_row = row + 1;
    blocks.back().end_edge += csr.degree(renumbering.old_row(row));
  }
  return blocks;
}

} // namespace

void Layout::add_block(std::int64_t first_row, std::int64_t end_row, bool reads_ghosts) {
  const bool split = kind != LayoutKind::rows;
  if (split || !reads_ghosts) {
    interior.push_back({blocks, first_row, end_row, 0, reads_ghosts ? 0 : 1});
  }
  if (reads_ghosts) {
    boundary.push_back({blocks, first_row, end_row, split ? 1 : 0, 1});
  }
  ++blocks;
}

Layout build_layout(const Csr& csr, const Renumbering& renumbering, const LayoutRequest& request) {
  Layout layout;
  layout.edges = csr.edges();
  layout.owned_sources = csr.owned_sources;
  layout.has_ghosts = csr.ghost_sources > 0;
  const bool nothing_to_split = request.kind == LayoutKind::split_rows && !layout.has_ghosts;
  layout.kind = nothing_to_split ? LayoutKind::rows : request.kind;
  const auto blocks = cut_into_blocks(csr, renumbering, limits_for(request, csr.edges()));
  if (layout.kind == LayoutKind::sliced) {
    fill_slices(layout, csr, renumbering, request, blocks);
  } else {
    fill_rows(layout, csr, renumbering, request, blocks);
  }
  return layout;
}

} // namespace tiga::graph
