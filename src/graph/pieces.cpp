#include "graph/pieces.hpp"

#include <array>
#include <bit>

#include "base/fail.hpp"
#include "base/numbers.hpp"

namespace tiga::graph {
namespace {

/// As many warps as a large GPU holds at once.
constexpr std::int64_t resident_warps = 8192;

/// A kernel counts them in an int32, a warp at a time.
constexpr std::int64_t most_pieces = std::numeric_limits<std::int32_t>::max() - warp_lanes;

struct Sizes {
  int teams; ///< In a warp.
  int most_crew_bits;
  std::int64_t longest; ///< Of a piece.
  std::int64_t steps;   ///< What a bundle of short pieces should have for each team.
  std::int64_t tile = 0;
};

/// Sorts the pieces of each block by length, and bundles them. Blocks stay in order, so that
/// neighbouring rows run at the same time and find each other's sources in cache.
class PassWriter {
public:
  explicit PassWriter(const Sizes& sizes) : sizes_(sizes) {}

  void add(std::int64_t row, std::int64_t first_slot, std::int64_t length,
           std::optional<std::uint32_t> place = {}) {
    if (++count_ > most_pieces || row > most_pieces) {
      reject("a rank has more than {} rows or pieces of rows, which is all that a GPU takes",
             most_pieces);
    }
    if (length > 1 << 30) {
      reject("a row has {} edges, but a GPU folds at most 2^30 in strict order", length);
    }
    const auto batches = static_cast<std::uint64_t>(divide_up(length, batch_edges));
    const auto size_class = std::bit_width(std::max<std::uint64_t>(batches, 1) - 1);
    (place ? kept_ : finished_)
        .waiting.at(size_class)
        .push_back({{first_slot, std::int32_t(row), std::int32_t(length)}, place.value_or(0)});
  }

  void end_block() {
    for (Part* part : {&kept_, &finished_}) {
      for (int size_class = size_classes - 1; size_class >= 0; --size_class) {
        bundle(*part, size_class);
      }
    }
  }

  /// Pieces of hubs are the longest, so they go first.
  Pass finish() && {
    end_block();
    const auto shift = static_cast<std::int32_t>(kept_.pieces.size());
    for (const Bundle& next : finished_.bundles) {
      kept_.bundles.push_back(
          {next.first_piece + shift, next.end_piece + shift, next.crew_bits, 0});
    }
    const Array<Piece> pieces(count_);
    std::ranges::copy(finished_.pieces, std::ranges::copy(kept_.pieces, pieces.begin()).out);
    return {Array<Bundle>::copy_of(kept_.bundles), pieces, Array<std::uint32_t>::copy_of(places_)};
  }

private:
  static constexpr int size_classes = 32;

  struct Part {
    std::array<std::vector<std::pair<Piece, std::uint32_t>>, size_classes> waiting;
    std::vector<Piece> pieces;
    std::vector<Bundle> bundles;
  };

  void add_to_tile(std::vector<Bundle>& tiles, Piece& piece, std::int32_t number) const {
    if (tiles.empty() || tiles.back().crew_bits + piece.length > sizes_.tile ||
        number - tiles.back().first_piece >= sizes_.tile) {
      tiles.push_back({number, number, 0, 1});
    }
    const std::int32_t before = tiles.back().crew_bits;
    tiles.back().crew_bits += piece.length;
    piece.length = (piece.length << 16) + before;
  }

  void bundle(Part& part, int size_class) {
    auto& waiting = part.waiting.at(size_class);
    const int crew_bits = std::min(size_class, sizes_.most_crew_bits);
    const std::int64_t rounds = sizes_.steps / (batch_edges << (size_class - crew_bits));
    const std::int64_t most = (sizes_.teams >> crew_bits) * std::max<std::int64_t>(rounds, 1);
    for (std::int64_t index = 0; index < std::ssize(waiting); ++index) {
      const auto next = static_cast<std::int32_t>(part.pieces.size());
      Piece& piece = part.pieces.emplace_back(waiting[index].first);
      if (sizes_.tile > 0) {
        add_to_tile(part.bundles, piece, next);
      } else if (index % most == 0) {
        part.bundles.push_back({next, next, crew_bits, 1});
      }
      ++part.bundles.back().end_piece;
      if (&part == &kept_) {
        places_.push_back(waiting[index].second);
      }
    }
    waiting.clear();
  }

  Sizes sizes_;
  std::int64_t count_ = 0;
  Part kept_;
  Part finished_;
  std::vector<std::uint32_t> places_;
};

/// A small graph gets small pieces and bundles, so that it still fills the GPU.
Sizes sizes_for(std::int64_t edges, int team_lanes, bool splits) {
  const int teams = warp_lanes / team_lanes;
  const std::int64_t steps = edges / (teams * resident_warps);
  return {teams, splits ? std::countr_zero(static_cast<unsigned>(teams)) : 0,
          splits ? teams * std::clamp<std::int64_t>(steps, 32, 256) : edges + 1,
          std::clamp<std::int64_t>(steps / 8, batch_edges, 32)};
}

} // namespace

Pieces cut_into_pieces(const Layout& layout, int team_lanes, bool splits, std::int64_t tile) {
  const Array<std::int64_t>& starts = std::get<RowTables>(layout.tables).starts;
  if (layout.kind == LayoutKind::tiles) {
    const Array<Bundle> blocks(layout.blocks);
    std::ranges::transform(layout.interior, blocks.begin(), [](const Visit& visit) {
      return Bundle{std::int32_t(visit.first_row), std::int32_t(visit.end_row), 0, 1};
    });
    return {{blocks, {}, {}}, {}, {}, starts.size() - 1};
  }
  const bool has_ghost_parts = layout.kind == LayoutKind::split_rows;
  const std::int64_t rows = starts.size() / 2; // of a split layout
  Sizes sizes = sizes_for(layout.edges, team_lanes, splits);
  PassWriter merging(sizes);
  if (tile > 0) {
    sizes.longest = std::max(tile / 4, std::min<std::int64_t>(tile, 32));
    sizes.tile = tile;
  }
  PassWriter interior(sizes);
  PassWriter boundary(sizes);
  std::uint32_t states = 0;

  const auto cut_row = [&](std::int64_t row, PassWriter& first) {
    const std::int64_t length = starts[row + 1] - starts[row];
    const std::int64_t ghosts = has_ghost_parts ? starts[rows + row + 1] - starts[rows + row] : 0;
    if (ghosts == 0 && length <= sizes.longest) {
      return first.add(row, starts[row], length);
    }
    if (length == 0 && ghosts <= sizes.longest) {
      return boundary.add(row, starts[rows + row], ghosts);
    }
    const std::uint32_t first_state = states;
    const auto cut = [&](PassWriter& pass, std::int64_t part, std::int64_t slots) {
      for (std::int64_t done = 0; done < slots; done += sizes.longest) {
        pass.add(row, starts[part] + done, std::min(sizes.longest, slots - done), states++);
      }
    };
    cut(first, row, length);
    cut(boundary, rows + row, ghosts);
    merging.add(row, first_state, states - first_state);
  };
  const auto cut_blocks = [&](const std::vector<Visit>& visits, PassWriter& pass) {
    for (const Visit& visit : visits) {
      for (std::int64_t row = visit.first_row; row < visit.end_row; ++row) {
        cut_row(row, pass);
      }
      interior.end_block();
      boundary.end_block();
    }
  };
  cut_blocks(layout.interior, interior);
  if (!has_ghost_parts) {
    cut_blocks(layout.boundary, boundary);
  }
  return {std::move(interior).finish(), std::move(boundary).finish(), std::move(merging).finish(),
          states};
}

} // namespace tiga::graph
