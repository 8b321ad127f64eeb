#include <numeric>

#include "base/parallel.hpp"
#include "graph/layout_builders.hpp"

namespace tiga::graph {
namespace {

/// Those of a row's edges whose sources are ghosts, and not `early` ones.
std::int64_t count_late(const Csr& csr, const Renumbering& renumbering, std::int64_t early,
                        std::int64_t row) {
  if (csr.ghost_sources == 0) {
    return 0;
  }
  return std::ranges::count_if(csr.sources_of(row), [&](std::uint32_t source) {
    return (early > 0 ? renumbering.new_source(source) : source) >= csr.owned_sources + early;
  });
}

void copy_block(const Layout& layout, const Csr& csr, const Renumbering& renumbering,
                std::int64_t early, const Block& block) {
  const std::int64_t shift = layout.mixes_ghosts ? early : csr.owned_sources;
  const auto& tables = std::get<RowTables>(layout.tables);
  const bool split = layout.kind == LayoutKind::split_rows;
  for (std::int64_t row = block.first_row; row < block.end_row; ++row) {
    prefetch_rows(csr, renumbering, row);
    const std::int64_t old = renumbering.old_row(row);
    std::int64_t next_owned = tables.starts[row];
    std::int64_t next_ghost = split ? tables.starts[csr.rows() + row] : 0;
    for (std::int64_t edge = csr.row_starts[old]; edge < csr.row_starts[old + 1]; ++edge) {
      const std::uint32_t source = renumbering.new_source(csr.sources[edge]);
      const std::int64_t apart = split && source >= csr.owned_sources + early ? 1 : 0;
      const std::int64_t slot = apart != 0 ? next_ghost : next_owned;
      next_ghost += apart;
      next_owned += 1 - apart;
      tables.sources[slot] = source - (apart * shift);
      if (layout.edge_ids) {
        layout.edge_ids->set(slot, edge);
      }
    }
  }
}

} // namespace

void fill_rows(Layout& layout, const Csr& csr, const Renumbering& renumbering,
               const LayoutRequest& request, const std::vector<Block>& blocks) {
  const bool split = layout.kind == LayoutKind::split_rows;
  const bool copies = split || renumbering.moves();
  RowTables tables{csr.row_starts, csr.sources};
  if (copies) {
    tables = {Array<std::int64_t>(((split ? 2 : 1) * csr.rows()) + 1, 0),
              Array<std::uint32_t>(csr.edges())};
  }
  std::vector<std::int64_t> ghost_edges(blocks.size());
  parallel_for(
      copies || csr.ghost_sources > 0 ? std::ssize(blocks) : 0, [&](std::int64_t index, int) {
        std::int64_t in_block = 0;
        for (std::int64_t row = blocks[index].first_row; row < blocks[index].end_row; ++row) {
          const std::int64_t old = renumbering.old_row(row);
          const std::int64_t ghosts = count_late(csr, renumbering, request.early_ghosts, old);
          in_block += ghosts;
          if (split) {
            tables.starts[csr.rows() + row + 1] = ghosts;
          }
          if (copies) {
            tables.starts[row + 1] = csr.degree(old) - (split ? ghosts : 0);
          }
        }
        ghost_edges[index] = in_block;
      });
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    layout.add_block(blocks[index].first_row, blocks[index].end_row, ghost_edges[index] > 0);
  }
  layout.tables = tables;
  if (!copies) {
    return;
  }
  std::partial_sum(tables.starts.begin(), tables.starts.end(), tables.starts.begin());
  if (request.with_edge_ids) {
    layout.edge_ids = IndexArray(csr.edges(), csr.edges());
  }
  parallel_for(std::ssize(blocks), [&](std::int64_t index, int) {
    copy_block(layout, csr, renumbering, request.early_ghosts, blocks[index]);
  });
}

} // namespace tiga::graph
