#pragma once

// The items of many edges or rows at once, as one item with further axes.
//
// A tile is either listed, with one axis before the item's, or crossed, with an axis of sources and
// one of rows after them. A value has the extent 1 along an axis on which it does not depend. Its
// vectors lie along its last axis, so those of a crossed tile hold rows.
//
// A product stays a list of factors. If it is summed, and two groups of them vary along different
// axes, that is a matrix product, which is computed a block of registers at a time.

#include "kernels/items.hpp"
#include "kernels/tiling.hpp"

namespace tiga::kernels {

struct Product {
  Items factors; ///< Of the product's rank, and not broadcast.
  bool is_plain; ///< Whether the item is NaN wherever the factors multiply to that.
};

/// On a GPU all threads of a block must make the same calls, and see the same items.
class TileWriter final : public ItemWriter {
public:
  /// Where the item with some number in the tile lies.
  using Locator = std::function<Reg(Reg number)>;

  TileWriter(const ir::Program& program, LoopWriter& loops, const Tiling& tiling,
             std::int64_t heads = 1);

  /// A type as one head sees it.
  ir::TensorType of_head(ir::TensorType type) const;

  Reg allocate(std::size_t bytes);
  Reg room(const ir::TensorType& type, std::int64_t count) override;

  /// The same for all of the tile.
  Item uniform(Reg pointer, const ir::TensorType& type);

  // These take and give listed items, in either kind of tile.

  Item gathered(const ir::TensorType& type, std::int64_t count, Locator locate);
  Item counting(Reg first, std::int64_t count); ///< As int32.
  void scatter(const Item& item, Reg count, const Locator& locate);

  /// From listed items to those of a crossed tile, and back.
  Item as_sources(const Item& listed);
  Item as_rows(const Item& listed);
  Item rows_listed(const Item& crossed);

  /// In memory, if it is not yet.
  Item stored(const Item& item);

  Item scalar(ir::ScalarOp op, Items operands);
  Item broadcast(const Item& item, const Shape& shape) override;

  /// With the extents of the whole tile.
  Item expanded(const Item& item);

  /// Expanded, with the fold's identity where the boolean `mask` is false.
  Item masked(const Item& item, const Item& mask, Fold fold);

  /// It keeps the axis, with the extent 1.
  Item folded(const Item& item, std::size_t axis, Fold fold);
  void fold_along(Reg total, const Item& item, std::size_t axis, Fold fold);

  /// Runs `body` for each combination of indices below `counts`. On a GPU those are dealt to the
  /// threads, which then wait for each other.
  void spread(const Shape& counts, FunctionRef<void(const std::vector<Reg>&)> body);

  /// Writes a little other work after each block of a matrix product, such as a prefetch.
  void between_blocks(std::function<void()> write) { between_blocks_ = std::move(write); }

private:
  /// Takes a chunk of a fold's result.
  using Sink = FunctionRef<void(const Chunk&, Reg value)>;
  class Contraction;

  Item evaluate_op(const ir::Op& op, const Items& operands, int uses) override;
  Item reshape(const Item& item, const ir::TensorType& type) override;
  Item reduce(const Item& item, const ir::TensorType& type, std::size_t axis, Fold fold) override;
  void for_each_chunk(const Shape& shape, FunctionRef<void(const Chunk&)> body) override;

  bool is_crossed() const { return tiling_.sources > 0; }
  Shape tile_of(const Item& item) const;
  Shape with_tile(Shape item, const Shape& tile) const;
  Shape common_shape(Items& items);
  Item padded(const Item& item, std::size_t rank);
  Item remapped(const Item& item, const Shape& old_axes);
  Item multiplied(ir::ScalarOp op, Items operands);
  Reg walk(const Item& item, std::size_t axis, Fold fold, Chunk chunk);
  void fold_to(const Item& item, std::size_t axis, Fold fold, Sink sink);
  bool contract(const Item& item, std::size_t axis, Sink sink);

  Tiling tiling_;
  std::int64_t heads_;
  std::function<void()> between_blocks_ = [] {};
};

} // namespace tiga::kernels
