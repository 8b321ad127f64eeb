#pragma once

// Layouts: a rank's edges, arranged for one way of traversing them.
//
// A layout cuts the rows into blocks, which threads take one at a time. The blocks and the order of
// the edges in them depend on the graph alone, so results do not depend on the threads. An edge's
// place in a layout is its slot; there is no padding.

#include <any>
#include <optional>
#include <string_view>
#include <variant>

#include "graph/csr.hpp"

namespace tiga::graph {

enum class LayoutKind : std::uint8_t {
  rows,       ///< Row by row in edge order. A block that reads a ghost waits for the exchange.
  split_rows, ///< Row by row, with the edges from owned sources apart from those from ghosts.
  sliced,     ///< Split likewise, and in slices of rows that advance together. See SliceTables.
  tiles,      ///< Rows that are ranges. A block of them meets a stretch of sources at a time.
};

constexpr bool is_split(LayoutKind kind) {
  return kind == LayoutKind::split_rows || kind == LayoutKind::sliced;
}

/// The most rows in a block of `tiles`.
inline constexpr std::int64_t tile_rows = 64;

std::string_view name_of(LayoutKind kind);

/// One call of a kernel. A split layout visits a block that reads ghosts twice: the first visit
/// reduces the owned sources and does not finish, and the second resumes with the ghosts. The first
/// also takes any early ghosts, which are an array of their own.
struct Visit {
  std::int64_t block;
  std::int64_t first_row;
  std::int64_t end_row;
  std::int64_t resumes; ///< In the `rows` layout it only says that the block reads ghosts.
  std::int64_t finishes;
};

struct RowTables {
  /// A split layout has the rows twice: with their owned sources, and then with their ghosts.
  Array<std::int64_t> starts;
  Array<std::uint32_t> sources; ///< As in Csr. See `mixes_ghosts` for the second visit's.

  std::shared_ptr<const Patterns> patterns = {}; ///< In place of `sources`.
  Array<std::int64_t> runs = {};       ///< The first row of each of their runs, and then the end.
  Array<std::int64_t> run_starts = {}; ///< The first run of each block, and then the end.
};

inline constexpr int slice_lanes = 8;
inline constexpr std::int64_t most_slice_block_rows = 1 << 15;

enum class RunKind : std::uint8_t {
  gathered, ///< Slices of `slice_lanes` segments. A segment is edges of one row from one tile.
  single,   ///< The same with one segment a slice, for those that were left over.
  shifted,  ///< Slices of consecutive rows, each of which reads one source further than the last.
  warm,     ///< No edges: `length` sources that the next runs read most of, to be prefetched.
};

/// Slices of one kind and length. Their slots are ordered by slice, then step, then lane.
struct Run {
  std::int64_t kind = 0;
  std::int64_t slices = 0;
  std::int64_t length = 0;
  std::int64_t first_slot = 0;
  std::int64_t rows =
      0; ///< Where its rows start in `rows`; if shifted, its first row in the block.
  std::int64_t sources = 0; ///< The tile's first source; if shifted, where it starts in `patterns`.
  std::int64_t reads_ghosts = 0;
};

/// A block's sources are cut into tiles of at most 65,536, which fit a core's cache and need only
/// 16-bit offsets.
struct SliceTables {
  Array<std::int64_t> run_starts; ///< Two parts a block, one for each visit.
  Array<Run> runs;
  Array<std::uint16_t> offsets;  ///< By slot: the source, within its tile.
  Array<std::uint16_t> rows;     ///< By segment: the row, within its block.
  Array<std::uint32_t> patterns; ///< The sources of the first row of each shifted run.
};

struct Layout {
  LayoutKind kind = LayoutKind::rows;
  std::int64_t edges = 0;
  std::int64_t owned_sources = 0;
  /// Whether owned sources and ghosts meet in a row's visit. Ghosts then count from
  /// `owned_sources`, and otherwise from 0.
  bool mixes_ghosts = false;
  std::vector<Visit> interior; ///< What can run before the ghosts arrive, but for early ones.
  std::vector<Visit> boundary;
  std::variant<RowTables, SliceTables> tables;

  /// The field row of the edge in each slot, if that was asked for and is not the slot itself.
  std::optional<IndexArray> edge_ids;

  std::int64_t blocks = 0;

  /// What an executor has made of it on its devices, for all of its kernels to share.
  mutable std::any on_devices;

  /// Appends the visits of the next block.
  void add_block(std::int64_t first_row, std::int64_t end_row, bool reads_ghosts);
};

/// All that a kernel's code knows of its layout.
struct LayoutTraits {
  LayoutKind kind = LayoutKind::rows;
  bool mixes_ghosts = false;
  std::size_t edge_id_bytes = 0; ///< Of each entry of Layout::edge_ids, or 0 without them.
  bool fields_by_slot = false;   ///< Whether the edge fields that it reads were put in slot order.
  bool has_patterns = false;
  bool has_origins = false; ///< Whether the patterns say where each edge's fields are.
  auto operator<=>(const LayoutTraits&) const = default;
};

LayoutTraits traits_of(const Layout& layout, bool fields_by_slot = false);

/// New numbers for a square relation's nodes. With empty arrays nothing moves.
struct Renumbering {
  Array<std::uint32_t> old_rows;    ///< By new row.
  Array<std::uint32_t> new_sources; ///< By old source. Owned sources stay owned.

  bool moves() const { return !new_sources.empty(); }
  std::int64_t old_row(std::int64_t row) const { return moves() ? old_rows[row] : row; }
  std::uint32_t new_source(std::uint32_t old) const { return moves() ? new_sources[old] : old; }
};

struct LayoutRequest {
  LayoutKind kind = LayoutKind::rows;
  bool with_edge_ids = false;
  /// Whether most sources are near their rows. Blocks can then be small.
  bool banded = false;
  /// For a split layout: how many of the first ghosts arrive before the interior runs.
  std::int64_t early_ghosts = 0;
  auto operator<=>(const LayoutRequest&) const = default;
};

/// The `rows` layout without renumbering shares the arrays of `csr`. Patterns have only that one,
/// and `tiles`.
Layout build_layout(const Csr& csr, const Renumbering& renumbering, const LayoutRequest& request);

} // namespace tiga::graph
