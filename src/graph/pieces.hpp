#pragma once

// A row layout, dealt out to the warps of a GPU.
//
// A team of lanes holds an item. A crew of teams reduces a piece, which is some consecutive slots
// of one row. A warp works through a bundle of pieces of like length. A row that has several
// pieces is finished afterwards from their states, so nothing depends on which warp runs first.
//
// If the edge function has tiles, a bundle is for a block of threads and fills at most one tile.

#include "graph/layout.hpp"

namespace tiga::graph {

inline constexpr int warp_lanes = 32;

/// A team loads up to so many edges at a time, so a shorter piece gains nothing from a crew.
inline constexpr std::int64_t batch_edges = 4;

struct Piece {
  std::int64_t first_slot; ///< In the merging pass, the first of the row's states.
  std::int32_t row;
  std::int32_t length; ///< In a tile: times 65,536, plus how many edges come before its own.
};

struct Bundle {
  std::int32_t first_piece;
  std::int32_t end_piece;
  std::int32_t
      crew_bits; ///< A crew has 2 to this power of teams. In a tile: how many edges it has.
  std::int32_t keeps_states;
};

/// The work of one launch.
struct Pass {
  Array<Bundle> bundles;
  Array<Piece> pieces;
  Array<std::uint32_t> places; ///< Where the states of the first pieces are kept; others finish.
};

struct Pieces {
  Pass interior;
  Pass boundary;
  Pass merging;
  std::int64_t states = 0;
};

/// `layout` has RowTables. Unless it `splits` them, each row is one piece for one team. `tile`
/// is the edges of one, or 0. In the layout of `tiles` there are no pieces, and a bundle has rows.
Pieces cut_into_pieces(const Layout& layout, int team_lanes, bool splits, std::int64_t tile);

} // namespace tiga::graph
