#include <array>
#include <numeric>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "graph/layout_builders.hpp"

namespace tiga::graph {
namespace {

constexpr int offset_bits = 16;

/// Tiles are made of whole pages of sources.
constexpr std::int64_t page_size = 1 << 10;
constexpr std::int64_t widest_tile_pages = (1 << offset_bits) / page_size;

/// A longer stretch of a row is cut up, which also spreads a hub over the lanes of a slice.
constexpr std::uint32_t longest_segment = 64;

struct Tile {
  std::int64_t first_page;
  std::int64_t end_page;
  std::uint32_t first_entry;
  std::uint32_t end_entry;
};

/// A block's share of the tables whose size is not known in advance.
struct BlockTables {
  std::vector<Run> runs;
  std::int64_t first_visit_runs = 0;
  std::vector<std::uint16_t> rows;
  std::vector<std::uint32_t> patterns;
};

/// Builds blocks one after another, reusing its scratch arrays.
class Slicer {
public:
  Slicer(const Csr& csr, const Renumbering& renumbering, const Layout& layout,
         std::int64_t early_ghosts, std::uint16_t* offsets)
      : csr_(&csr), renumbering_(&renumbering), offsets_(offsets),
        edge_ids_(layout.edge_ids ? &*layout.edge_ids : nullptr), early_ghosts_(early_ghosts),
        owned_pages_(divide_up(csr.owned_sources, page_size)),
        first_late_page_(owned_pages_ + divide_up(early_ghosts, page_size)) {}

  BlockTables build(const Block& block) {
    if (block.end_edge - block.first_edge > std::numeric_limits<std::uint32_t>::max()) {
      reject("a vertex has more than 2^32 edges, which is the limit of a loop");
    }
    out_ = {};
    block_ = block;
    slot_ = block.first_edge;
    take_shifted_runs();
    count_by_page();
    choose_tiles();
    sort_by_tile();
    for (const Tile& tile : tiles_) {
      const std::size_t first_run = out_.runs.size();
      add_warming_runs(tile);
      add_segments(tile);
      for (Run& run : std::span(out_.runs).subspan(first_run)) {
        run.reads_ghosts = tile.first_page >= owned_pages_ ? 1 : 0;
      }
      if (tile.first_page < first_late_page_) {
        out_.first_visit_runs = std::ssize(out_.runs);
      }
    }
    return std::move(out_);
  }

private:
  bool continues_pattern(std::int64_t row) const {
    const std::int64_t length = csr_->degree(row);
    const std::uint32_t* sources = csr_->sources.data() + csr_->row_starts[row];
    return length > 0 && length == csr_->degree(row - 1) &&
           std::equal(sources, sources + length, sources - length,
                      [owned = csr_->owned_sources](std::uint32_t source, std::uint32_t above) {
                        return source == above + 1 && source < owned;
                      });
  }

  /// Leaves the other rows in `loose_rows_`.
  void take_shifted_runs() {
    loose_rows_.clear();
    for (std::int64_t first = block_.first_row; first < block_.end_row;) {
      std::int64_t end = first + 1;
      while (!renumbering_->moves() && end < block_.end_row && continues_pattern(end)) {
        ++end;
      }
      const std::int64_t slices = (end - first) / slice_lanes;
      if (slices > 0) {
        add_shifted_run(first, slices);
      }
      for (first += slices * slice_lanes; first < end; ++first) {
        loose_rows_.push_back(first);
      }
    }
    out_.first_visit_runs = std::ssize(out_.runs);
  }

  void add_shifted_run(std::int64_t first_row, std::int64_t slices) {
    const std::int64_t length = csr_->degree(first_row);
    const std::int64_t first_edge = csr_->row_starts[first_row];
    out_.runs.push_back({static_cast<std::int64_t>(RunKind::shifted), slices, length, slot_,
                         first_row - block_.first_row, std::ssize(out_.patterns)});
    out_.patterns.insert(out_.patterns.end(), csr_->sources.data() + first_edge,
                         csr_->sources.data() + first_edge + length);
    const std::int64_t slots = slices * slice_lanes * length;
    for (std::int64_t slice = 0; edge_ids_ != nullptr && slice < slots;
         slice += slice_lanes * length) {
      for (std::int64_t place = 0; place < slice_lanes * length; ++place) {
        edge_ids_->set(slot_ + slice + place,
                       first_edge + slice + (place % slice_lanes * length) + (place / slice_lanes));
      }
    }
    slot_ += slots;
  }

  /// Puts the loose rows' sources into `keys_`, in which each array of them starts a page.
  void count_by_page() {
    const auto owned = static_cast<std::uint32_t>(csr_->owned_sources);
    const auto gap = static_cast<std::uint32_t>((owned_pages_ * page_size) - owned);
    const auto first_late = static_cast<std::uint32_t>(owned + early_ghosts_);
    const auto late_gap = static_cast<std::uint32_t>((first_late_page_ * page_size) - first_late);
    const std::uint32_t* new_sources = renumbering_->new_sources.data();
    const std::size_t edges = block_.end_edge - slot_;
    keys_.resize(std::max(keys_.size(), edges + 1));
    entries_.resize(keys_.size());
    entry_ids_.resize(edge_ids_ != nullptr ? keys_.size() : 0);
    page_edges_.assign(first_late_page_ + divide_up(csr_->ghost_sources - early_ghosts_, page_size),
                       0);

    std::uint32_t* key = keys_.data();
    for (const std::int64_t row : loose_rows_) {
      prefetch_rows(*csr_, *renumbering_, row);
      const std::int64_t old = renumbering_->old_row(row);
      key = std::copy_n(csr_->sources.data() + csr_->row_starts[old], csr_->degree(old), key);
    }
    for (std::uint32_t& source : std::span(keys_.data(), edges)) {
      source = new_sources != nullptr ? new_sources[source] : source;
      source += source < first_late ? gap * (source >= owned) : late_gap;
    }
    for (const std::uint32_t source : std::span(keys_.data(), edges)) {
      ++page_edges_[source / page_size];
    }
  }

  /// A tile starts at the first page that is read, so one tile often spans a band of a mesh.
  void choose_tiles() {
    tiles_.clear();
    tile_of_page_.resize(page_edges_.size());
    for (std::int64_t page = 0; page < std::ssize(page_edges_); ++page) {
      if (page_edges_[page] == 0) {
        continue;
      }
      if (tiles_.empty() || page - tiles_.back().first_page >= widest_tile_pages ||
          start_of_array(tiles_.back().first_page) != start_of_array(page)) {
        const std::uint32_t entry = tiles_.empty() ? 0 : tiles_.back().end_entry;
        tiles_.push_back({page, page, entry, entry});
      }
      tiles_.back().end_page = page + 1;
      tiles_.back().end_entry += page_edges_[page];
      tile_of_page_[page] = tiles_.size() - 1;
    }
  }

  /// Puts the loose rows' edges into `entries_`, by tile and then by row.
  void sort_by_tile() {
    struct Cursor {
      std::uint32_t entry;
      std::uint32_t first_key;
    };
    std::vector<Cursor> cursors;
    cursors.reserve(tiles_.size());
    for (const Tile& tile : tiles_) {
      cursors.push_back(
          {tile.first_entry, static_cast<std::uint32_t>(tile.first_page * page_size)});
    }
    const std::uint32_t* key = keys_.data();
    for (const std::int64_t row : loose_rows_) {
      const std::int64_t old = renumbering_->old_row(row);
      const auto row_bits = static_cast<std::uint32_t>(row - block_.first_row) << offset_bits;
      const std::int64_t end = csr_->row_starts[old + 1];
      for (std::int64_t edge = csr_->row_starts[old]; edge < end; ++edge, ++key) {
        Cursor& cursor = cursors[tile_of_page_[*key / page_size]];
        const std::uint32_t place = cursor.entry++;
        entries_[place] = row_bits | (*key - cursor.first_key);
        if (edge_ids_ != nullptr) {
          entry_ids_[place] = edge;
        }
      }
    }
  }

  /// The first page of the owned sources, the early ghosts or the others, whichever has `page`.
  std::int64_t start_of_array(std::int64_t page) const {
    return page >= first_late_page_ ? first_late_page_ : owned_pages_ * (page >= owned_pages_);
  }

  std::int64_t first_source_of(std::int64_t page) const {
    return (page - start_of_array(page)) * page_size;
  }

  /// Pages of which most cache lines will be read come faster in order than on demand.
  void add_warming_runs(const Tile& tile) {
    constexpr std::uint32_t enough = page_size / 8;
    for (std::int64_t page = tile.first_page; page < tile.end_page; ++page) {
      const std::int64_t first = page;
      while (page < tile.end_page && page_edges_[page] >= enough) {
        ++page;
      }
      if (page > first) {
        out_.runs.push_back({.kind = static_cast<std::int64_t>(RunKind::warm),
                             .length = (page - first) * page_size,
                             .sources = first_source_of(first)});
      }
    }
  }

  void add_segments(const Tile& tile) {
    // The keys are spent, so their array takes the places where a new row starts.
    std::uint32_t* row_starts = keys_.data();
    const std::uint32_t end = tile.end_entry;
    std::size_t rows = 1;
    row_starts[0] = tile.first_entry;
    for (std::uint32_t entry = row_starts[0] + 1; entry < end; ++entry) {
      row_starts[rows] = entry;
      rows += (entries_[entry] ^ entries_[entry - 1]) >> offset_bits != 0 ? 1 : 0;
    }
    row_starts[rows] = end;

    for (std::size_t row = 0; row < rows; ++row) {
      std::uint32_t start = row_starts[row];
      for (; row_starts[row + 1] - start > longest_segment; start += longest_segment) {
        segments_[longest_segment].push_back(start);
      }
      segments_[row_starts[row + 1] - start].push_back(start);
    }

    const std::int64_t first_source = first_source_of(tile.first_page);
    for (std::uint32_t length = longest_segment; length > 0; --length) {
      const std::span<const std::uint32_t> starts = segments_[length];
      const std::size_t whole = starts.size() / slice_lanes * slice_lanes;
      add_run<slice_lanes>(RunKind::gathered, starts.first(whole), length, first_source);
      add_run<1>(RunKind::single, starts.subspan(whole), length, first_source);
      segments_[length].clear();
    }
  }

  template <std::size_t lanes>
  void add_run(RunKind kind, std::span<const std::uint32_t> starts, std::uint32_t length,
               std::int64_t first_source) {
    if (starts.empty()) {
      return;
    }
    const std::int64_t first_segment = std::ssize(out_.rows);
    out_.runs.push_back({static_cast<std::int64_t>(kind),
                         static_cast<std::int64_t>(starts.size() / lanes), length, slot_,
                         first_segment, first_source});
    out_.rows.resize(first_segment + starts.size());
    const std::uint32_t* entries = entries_.data();
    std::ranges::transform(
        starts, out_.rows.begin() + first_segment,
        [entries](std::uint32_t start) { return entries[start] >> offset_bits; });
    const auto in_slot_order = [&](const auto* from, auto* to) {
      for (std::size_t slice = 0; slice < starts.size(); slice += lanes) {
        for (std::uint32_t step = 0; step < length; ++step) {
          for (std::size_t lane = 0; lane < lanes; ++lane) {
            *to++ = from[starts[slice + lane] + step];
          }
        }
      }
    };
    in_slot_order(entries, offsets_ + slot_); // narrowing drops the row and keeps the offset
    if (edge_ids_ != nullptr) {
      edge_ids_->visit([&](auto ids) { in_slot_order(entry_ids_.data(), ids.data() + slot_); });
    }
    slot_ += std::ssize(starts) * length;
  }

  const Csr* csr_;
  const Renumbering* renumbering_;
  std::uint16_t* offsets_;
  const IndexArray* edge_ids_;
  std::int64_t early_ghosts_;
  std::int64_t owned_pages_;
  std::int64_t first_late_page_;

  Block block_;
  std::int64_t slot_ = 0;
  BlockTables out_;

  std::vector<std::int64_t> loose_rows_;
  std::vector<std::uint32_t> keys_;
  std::vector<std::uint32_t> entries_; // row and offset
  std::vector<std::int64_t> entry_ids_;
  std::vector<std::uint32_t> page_edges_;
  std::vector<std::uint32_t> tile_of_page_;
  std::vector<Tile> tiles_;
  std::array<std::vector<std::uint32_t>, longest_segment + 1> segments_; // their starts, by length
};

void join_blocks(const std::vector<BlockTables>& blocks, SliceTables& tables) {
  struct Starts {
    std::int64_t rows = 0;
    std::int64_t patterns = 0;
  };
  std::vector<Starts> starts(1);
  tables.run_starts = Array<std::int64_t>((2 * std::ssize(blocks)) + 1, 0);
  std::int64_t* run_start = tables.run_starts.data();
  for (const BlockTables& block : blocks) {
    run_start[1] = run_start[0] + block.first_visit_runs;
    run_start[2] = run_start[0] + std::ssize(block.runs);
    run_start += 2;
    starts.push_back({starts.back().rows + std::ssize(block.rows),
                      starts.back().patterns + std::ssize(block.patterns)});
  }
  tables.runs = Array<Run>(tables.run_starts.back());
  tables.rows = Array<std::uint16_t>(starts.back().rows);
  tables.patterns = Array<std::uint32_t>(starts.back().patterns);
  parallel_for(std::ssize(blocks), [&](std::int64_t index, int) {
    const BlockTables& block = blocks[index];
    std::ranges::copy(block.rows, tables.rows.data() + starts[index].rows);
    std::ranges::copy(block.patterns, tables.patterns.data() + starts[index].patterns);
    std::ranges::transform(block.runs, tables.runs.data() + tables.run_starts[2 * index],
                           [&](Run run) {
                             if (run.kind == static_cast<std::int64_t>(RunKind::shifted)) {
                               run.sources += starts[index].patterns;
                             } else {
                               run.rows += starts[index].rows;
                             }
                             return run;
                           });
  });
}

} // namespace

void fill_slices(Layout& layout, const Csr& csr, const Renumbering& renumbering,
                 const LayoutRequest& request, const std::vector<Block>& blocks) {
  SliceTables tables;
  tables.offsets = Array<std::uint16_t>(csr.edges());
  if (request.with_edge_ids) {
    layout.edge_ids = IndexArray(csr.edges(), csr.edges());
  }
  std::vector<BlockTables> built(blocks.size());
  std::vector slicers(thread_count(), Slicer(csr, renumbering, layout, request.early_ghosts,
                                             tables.offsets.data()));
  parallel_for(std::ssize(blocks), [&](std::int64_t index, int thread) {
    built[index] = slicers[thread].build(blocks[index]);
  });
  slicers.clear();
  join_blocks(built, tables);
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    layout.add_block(blocks[index].first_row, blocks[index].end_row,
                     built[index].first_visit_runs < std::ssize(built[index].runs));
  }
  layout.tables = std::move(tables);
}

} // namespace tiga::graph
