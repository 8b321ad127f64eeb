#pragma once

// An edge function or a map that has matrix products, computed for many edges or rows at once.

#include "kernels/edge_addresses.hpp"
#include "kernels/tile_items.hpp"

namespace tiga::kernels {

/// A map, a tile of rows at a time.
void map_in_tiles(KernelWriter& kernel, const Tiling& tiling);

/// The first region of a kernel's operation. It delivers the outputs that it has itself.
class TiledFunction {
public:
  /// Gives where a read's item is for a number in the tile.
  using Locator = FunctionRef<Reg(const ir::Read&, Reg number)>;

  TiledFunction(KernelWriter& kernel, const Tiling& tiling);

  TileWriter& tile() { return tile_; }

  /// For the first `count` of a tile, which is not 0. `position_of` gives the row of one's outputs.
  /// Returns what the region yields before them.
  Items run(Reg count, Locator locate, FunctionRef<Reg(Reg number)> position_of);

  Item parameter(const ir::Read& read);

private:
  Reg total_of(const KernelWriter::Result& result);

  KernelWriter& kernel_;
  LoopWriter& loops_;
  Tiling tiling_;
  TileWriter tile_;
};

/// Edges are noted in a tile, sent along together, and then reduced one by one.
class EdgeTile {
public:
  EdgeTile(KernelWriter& kernel, EdgeAddresses& edges, const Tiling& tiling);

  /// `row` must be the one that the addresses have entered.
  void note(Reg number, Reg row, Reg slot);

  void send(Reg count);

  /// The lifted messages of an edge that has been sent along.
  Items messages(Reg number);

private:
  Reg entry(Reg column, Reg number) { return loops_.advance(column, number, 8); }

  KernelWriter& kernel_;
  LoopWriter& loops_;
  EdgeAddresses& edges_;
  TiledFunction function_;
  Reg rows_;
  Reg sources_;
  Reg field_rows_ = 0;
  Reg edge_ids_ = 0;
  bool addresses_edges_;
  KernelWriter::State messages_;
};

} // namespace tiga::kernels
