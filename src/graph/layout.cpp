#include <array>

#include "base/rows.hpp"
#include "graph/layout_builders.hpp"
#include "graph/patterns.hpp"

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
    return {1 << 13, std::clamp<std::int64_t>(edges / 64, 1 << 13, 1 << 16)};
  }
  return {most_slice_block_rows, std::clamp<std::int64_t>(edges / 32, 1 << 13, 1 << 21)};
}

/// There is always a block, so that a fold over no rows still runs and gives its identity.
std::vector<Block> cut_into_blocks(const Csr& csr, const Renumbering& renumbering,
                                   BlockLimits limits) {
  std::vector<Block> blocks;
  for (Block block; blocks.empty() || block.end_row < csr.rows(); blocks.push_back(block)) {
    block.first_row = block.end_row;
    block.first_edge = block.end_edge;
    const std::int64_t last_row = std::min(block.first_row + limits.rows, csr.rows());
    const std::int64_t enough = block.first_edge + limits.edges;
    if (!renumbering.moves()) {
      const std::int64_t* starts = csr.row_starts.data();
      block.end_row =
          std::lower_bound(starts + block.first_row, starts + last_row, enough) - starts;
      block.end_edge = starts[block.end_row];
    }
    while (block.end_row < last_row && block.end_edge < enough) {
      block.end_edge += csr.degree(renumbering.old_row(block.end_row++));
    }
  }
  return blocks;
}

/// A tile ends early where the next row shares no source with it, unless it is still nearly empty.
std::vector<Block> cut_into_tiles(const Csr& csr) {
  const Array<Patterns::Row>& rows = csr.patterns->rows;
  std::vector<Block> tiles(1);
  for (std::int64_t row = 0; row < csr.rows(); ++row) {
    const std::int64_t taken = row - tiles.back().first_row;
    if (taken == tile_rows || (taken >= tile_rows / 8 && csr.degree(row - 1) >= tile_rows / 2 &&
                               rows[row].base >= rows[row - 1].base + csr.degree(row - 1))) {
      tiles.emplace_back().first_row = row;
    }
    tiles.back().end_row = row + 1;
  }
  return tiles;
}

void fill_patterns(Layout& layout, const Csr& csr, const std::vector<Block>& blocks) {
  std::vector<std::int64_t> runs;
  std::vector<std::int64_t> run_starts;
  for (const Block& block : blocks) {
    run_starts.push_back(std::ssize(runs));
    bool reads_ghosts = false;
    for_each_run(csr, block.first_row, block.end_row, [&](std::int64_t row, std::int64_t count) {
      runs.push_back(row);
      if (csr.ghost_sources > 0 && csr.degree(row) > 0) {
        const std::int64_t base = csr.patterns->rows[row + count - 1].base;
        reads_ghosts |= base + std::ranges::max(pattern_of(csr, row)) >= csr.owned_sources;
      }
    });
    layout.add_block(block.first_row, block.end_row, reads_ghosts);
  }
  run_starts.push_back(std::ssize(runs));
  runs.push_back(csr.rows());
  layout.tables = RowTables{csr.row_starts,
                            {},
                            csr.patterns,
                            Array<std::int64_t>::copy_of(runs),
                            Array<std::int64_t>::copy_of(run_starts)};
  if (layout.kind == LayoutKind::tiles) { // the longest first, so that all threads end together
    std::ranges::stable_sort(layout.interior, std::greater(), [&](const Visit& tile) {
      return csr.row_starts[tile.end_row] - csr.row_starts[tile.first_row];
    });
  }
}

} // namespace

LayoutTraits traits_of(const Layout& layout, bool fields_by_slot) {
  const auto* rows = std::get_if<RowTables>(&layout.tables);
  const Patterns* patterns = rows == nullptr ? nullptr : rows->patterns.get();
  return {layout.kind,
          layout.mixes_ghosts,
          layout.edge_ids ? layout.edge_ids->width() : 0,
          fields_by_slot && patterns == nullptr,
          patterns != nullptr,
          patterns != nullptr && patterns->original != nullptr};
}

std::string_view name_of(LayoutKind kind) {
  constexpr std::array<std::string_view, 4> names{"rows", "split rows", "sliced", "tiles"};
  return names.at(static_cast<std::size_t>(kind));
}

void Layout::add_block(std::int64_t first_row, std::int64_t end_row, bool reads_ghosts) {
  if (is_split(kind) || !reads_ghosts) {
    interior.push_back({blocks, first_row, end_row, 0, reads_ghosts ? 0 : 1});
  }
  if (reads_ghosts) {
    boundary.push_back({blocks, first_row, end_row, 1, 1});
  }
  ++blocks;
}

Layout build_layout(const Csr& csr, const Renumbering& renumbering, const LayoutRequest& request) {
  Layout layout;
  layout.edges = csr.edges();
  layout.owned_sources = csr.owned_sources;
  const bool nothing_to_split = request.kind == LayoutKind::split_rows && csr.ghost_sources == 0;
  layout.kind = nothing_to_split ? LayoutKind::rows : request.kind;
  layout.mixes_ghosts = layout.kind == LayoutKind::rows
                            ? csr.ghost_sources > 0
                            : layout.kind == LayoutKind::split_rows && request.early_ghosts > 0;
  const auto blocks = layout.kind == LayoutKind::tiles
                          ? cut_into_tiles(csr)
                          : cut_into_blocks(csr, renumbering, limits_for(request, csr.edges()));
  if (csr.patterns) {
    fill_patterns(layout, csr, blocks);
  } else if (layout.kind == LayoutKind::sliced) {
    fill_slices(layout, csr, renumbering, request, blocks);
  } else {
    fill_rows(layout, csr, renumbering, request, blocks);
  }
  if (request.with_edge_ids && !csr.edge_ids.empty()) {
    // So far they are positions in the CSR arrays.
    const std::optional<IndexArray> positions = layout.edge_ids;
    layout.edge_ids = positions ? IndexArray(csr.edges(), 0) : IndexArray(csr.edge_ids);
    if (positions) {
      gather_rows(layout.edge_ids->buffer().data(), csr.edge_ids.buffer().data(), *positions,
                  sizeof(std::uint32_t));
    }
  }
  return layout;
}

} // namespace tiga::graph
