// The matrix products of a tile. Each sum runs in order along its axis, with fused multiply-adds,
// so an element's bits do not depend on its place in the tile or on the size of the blocks.

#include <algorithm>
#include <numeric>
#include <span>

#include "base/numbers.hpp"
#include "kernels/tile_items.hpp"

namespace tiga::kernels {

using InMemory = Item::InMemory;
using ir::ScalarOp;

/// A block of the result is some vectors along one axis by some numbers along another. In each
/// step it loads those of the two operands once, and multiplies all pairs.
class TileWriter::Contraction {
public:
  struct Axes {
    std::size_t sum;
    std::size_t vectors;
    std::size_t numbers;
  };

  /// `vectors` does not vary along the axis of the numbers, nor `numbers` along theirs.
  Contraction(TileWriter& tile, const Item& item, Axes axes, Item vectors, Item numbers,
              Items outer)
      : tile_(tile), loops_(tile.loops_), machine_(tile.tiling_.machine), item_(item), axes_(axes),
        vectors_(std::move(vectors)), numbers_(std::move(numbers)), outer_(std::move(outer)),
        lanes_(machine_.vector_bytes / static_cast<int>(size_of(item.dtype))) {}

  void run(Sink sink) {
    const std::int64_t columns = item_.shape[axes_.vectors];
    const std::int64_t rows = item_.shape[axes_.numbers];
    lanes_ = machine_.is_gpu() ? static_cast<int>(std::gcd(columns, lanes_)) : lanes_;
    for (const Stretch& across : cut(columns, lanes_ * vectors_in_a_block())) {
      for (const Stretch& down : cut(rows, height_for(across.size))) {
        run_blocks(across, down, sink);
      }
    }
  }

private:
  /// `count` blocks of `size` from `first` on.
  struct Stretch {
    std::int64_t first;
    std::int64_t size;
    std::int64_t count;
  };

  struct Cell {
    Chunk chunk;
    Reg total;
  };

  static std::vector<Stretch> cut(std::int64_t extent, std::int64_t size) {
    std::vector<Stretch> stretches{{0, size, extent / size},
                                   {extent / size * size, extent % size, 1}};
    std::erase_if(stretches, [](const Stretch& each) { return each.size * each.count == 0; });
    return stretches;
  }

  /// Processors with vectors of 64 bytes have 32 registers for them, and others 16.
  std::int64_t vectors_in_a_block() const {
    return machine_.is_gpu() ? 1 : machine_.vector_bytes == 64 ? 4 : 2;
  }

  std::int64_t height_for(std::int64_t width) const {
    constexpr std::int64_t most = 8;
    if (!machine_.is_gpu()) {
      const std::int64_t registers = 4 * vectors_in_a_block();
      return std::min(
          registers / std::int64_t(std::bit_ceil(std::uint64_t(divide_up(width, lanes_)))), most);
    }
    const std::int64_t cells = element_count(item_.shape) / item_.shape[axes_.sum] / width;
    const std::int64_t each = std::clamp<std::int64_t>(cells / machine_.threads, 1, most);
    return std::gcd(item_.shape[axes_.numbers], std::int64_t(std::bit_floor(std::uint64_t(each))));
  }

  /// Neighbouring threads of a GPU take neighbouring vectors. The CPU keeps its vectors in cache.
  void run_blocks(const Stretch& across, const Stretch& down, Sink sink) {
    Shape counts = item_.shape;
    counts[axes_.sum] = counts[axes_.vectors] = counts[axes_.numbers] = 1;
    const std::size_t rank = counts.size();
    const std::size_t of_vectors = rank + (machine_.is_gpu() ? 1 : 0);
    const std::size_t of_numbers = rank + (machine_.is_gpu() ? 0 : 1);
    counts.resize(rank + 2);
    counts[of_vectors] = across.count;
    counts[of_numbers] = down.count;
    tile_.spread(counts, [&](const std::vector<Reg>& at) {
      const auto start = [&](const Stretch& stretch, Reg block) {
        return loops_.add(loops_.index(stretch.first), loops_.scale(block, stretch.size));
      };
      Chunk corner{{at.begin(), at.end() - 2}, axes_.vectors};
      corner.at[axes_.vectors] = start(across, at[of_vectors]);
      corner.at[axes_.numbers] = start(down, at[of_numbers]);
      run_block(corner, across.size, down.size, sink);
      tile_.between_blocks_();
    });
  }

  Chunk moved(Chunk chunk, std::size_t axis, Reg steps) {
    chunk.at[axis] = loops_.add(chunk.at[axis], steps);
    chunk.serial = tile_.new_serial();
    return chunk;
  }

  Reg value_of(const Cell& cell) { return loops_.load(cell.total, item_.dtype, cell.chunk.lanes); }

  void run_block(const Chunk& corner, std::int64_t width, std::int64_t height, Sink sink) {
    std::vector<Cell> cells; // row by row
    for (std::int64_t row = 0; row < height; ++row) {
      for (std::int64_t column = 0; column < width; column += lanes_) {
        Chunk chunk = moved(moved(corner, axes_.numbers, loops_.index(row)), axes_.vectors,
                            loops_.index(column));
        chunk.lanes = static_cast<int>(std::min<std::int64_t>(lanes_, width - column));
        cells.push_back({chunk, loops_.on_stack(chunk.lanes * size_of(item_.dtype))});
        loops_.store(cells.back().total,
                     loops_.splat(loops_.fold_identity(Fold::sum, item_.dtype), chunk.lanes));
      }
    }
    accumulate(cells, height);
    for (const Item& factor : outer_) {
      for (const Cell& cell : cells) {
        loops_.store(cell.total, loops_.scalar(ScalarOp::multiply,
                                               {value_of(cell), tile_.read(factor, cell.chunk)}));
      }
    }
    if (!item_.product->is_plain) {
      mend(cells, corner, width, height);
    }
    for (const Cell& cell : cells) {
      sink(cell.chunk, value_of(cell));
    }
  }

  /// By row and then step. A GPU loads several at once, along the axis on which they are adjacent.
  std::vector<Reg> load_numbers(const Chunk& corner, std::int64_t height, int steps) {
    const auto* memory = std::get_if<InMemory>(&numbers_.form);
    const bool by_steps = memory == nullptr || memory->strides[axes_.sum] == 1;
    const int together =
        machine_.is_gpu() ? static_cast<int>(std::gcd<std::int64_t>(by_steps ? steps : height, 4))
                          : 1;
    std::vector<Reg> numbers(height * steps);
    for (int row = 0; row < height; row += by_steps ? 1 : together) {
      for (int step = 0; step < steps; step += by_steps ? together : 1) {
        Chunk chunk =
            moved(moved(corner, axes_.numbers, loops_.index(row)), axes_.sum, loops_.index(step));
        chunk.axis = by_steps ? axes_.sum : axes_.numbers;
        chunk.lanes = together;
        const Reg loaded = loops_.splat(tile_.read(numbers_, chunk), together);
        for (int lane = 0; lane < together; ++lane) {
          numbers[(row * steps) + step + (lane * (by_steps ? 1 : steps))] =
              loops_.extract(loaded, lane, 1);
        }
      }
    }
    return numbers;
  }

  void accumulate(const std::vector<Cell>& cells, std::int64_t height) {
    const std::int64_t length = item_.shape[axes_.sum];
    const int steps = machine_.is_gpu() ? static_cast<int>(std::gcd<std::int64_t>(length, 4)) : 1;
    const std::int64_t columns = std::ssize(cells) / height;
    loops_.loop(loops_.index(0), loops_.index(length), steps, [&](Reg done) {
      const std::vector<Reg> numbers =
          load_numbers(moved(cells[0].chunk, axes_.sum, done), height, steps);
      for (int step = 0; step < steps; ++step) {
        for (std::int64_t column = 0; column < columns; ++column) {
          const Reg vector = tile_.read(vectors_, moved(cells[column].chunk, axes_.sum,
                                                        loops_.add(done, loops_.index(step))));
          for (std::int64_t row = 0; row < height; ++row) {
            const Cell& cell = cells[(row * columns) + column];
            loops_.store(cell.total, loops_.multiply_add(vector, numbers[(row * steps) + step],
                                                         value_of(cell)));
          }
        }
      }
    });
  }

  Reg is_number(Reg value) { return loops_.scalar(ScalarOp::equal, {value, value}); }

  /// A factor of 0 may stand for a term that is left out. It makes NaN of an infinite one, so
  /// such sums are taken again from the terms themselves.
  void mend(const std::vector<Cell>& cells, const Chunk& corner, std::int64_t width,
            std::int64_t height) {
    std::map<int, Reg> sums; // by their lanes
    for (const Cell& cell : cells) {
      if (const auto [sum, is_first] = sums.try_emplace(cell.chunk.lanes, value_of(cell));
          !is_first) {
        sum->second = loops_.add(sum->second, value_of(cell));
      }
    }
    Reg sum = loops_.fold_identity(Fold::sum, item_.dtype);
    for (const auto& [lanes, vector] : sums) {
      sum = loops_.add(sum, loops_.fold_lanes(Fold::sum, vector));
    }
    loops_.unless(is_number(sum), [&] {
      const std::size_t bytes = size_of(item_.dtype);
      const Reg block = loops_.on_stack(width * height * bytes);
      const auto for_each_cell = [&](FunctionRef<void(const Cell&, Reg place)> body) {
        for (std::int64_t done = 0; const Cell& cell : cells) {
          body(cell, loops_.advance(block, loops_.index(done), bytes));
          done += cell.chunk.lanes;
        }
      };
      for_each_cell([&](const Cell& cell, Reg place) { loops_.store(place, value_of(cell)); });
      // Its bound is no constant, so that it is not unrolled.
      const Reg count = loops_.add(loops_.index(0), loops_.index(width * height));
      loops_.loop(loops_.index(0), count, 1, [&](Reg index) {
        const Reg place = loops_.advance(block, index, bytes);
        loops_.unless(is_number(loops_.load(place, item_.dtype)), [&] {
          const Chunk one = moved(moved(corner, axes_.numbers, loops_.divide(index, width)),
                                  axes_.vectors, loops_.remainder(index, width));
          loops_.store(place, tile_.walk(item_, axes_.sum, Fold::sum, one));
        });
      });
      for_each_cell([&](const Cell& cell, Reg place) {
        loops_.store(cell.total, loops_.load(place, item_.dtype, cell.chunk.lanes));
      });
    });
  }

  TileWriter& tile_;
  LoopWriter& loops_;
  Machine machine_;
  const Item& item_;
  Axes axes_;
  Item vectors_;
  Item numbers_;
  Items outer_; // the factors that are the same in every step
  int lanes_;
};

bool TileWriter::contract(const Item& item, std::size_t axis, Sink sink) {
  Shape result = item.shape;
  result[axis] = 1;
  Contraction::Axes axes{axis, vector_axis(result), axis};
  Items vectors;
  Items numbers;
  Items outer;
  for (const Item& factor : item.product->factors) {
    (factor.shape[axis] == 1          ? outer
     : factor.shape[axes.vectors] > 1 ? vectors
                                      : numbers)
        .push_back(factor);
  }
  const Shape of_vectors = common_shape(vectors);
  for (std::size_t other = 0; other < of_vectors.size(); ++other) {
    if (of_vectors[other] == 1 && other != axes.vectors && result[other] > result[axes.numbers]) {
      axes.numbers = other;
    }
  }
  if (numbers.empty() || axes.numbers == axis) {
    return false;
  }
  const auto operand = [&](const Items& factors) {
    Item product = factors[0];
    for (const Item& factor : std::span(factors).subspan(1)) {
      product = scalar(ScalarOp::multiply, {product, factor});
    }
    return broadcast(stored(product), item.shape);
  };
  for (Item& factor : outer) {
    factor = broadcast(factor, item.shape);
  }
  const Item first = operand(vectors);
  Contraction(*this, item, axes, first, operand(numbers), outer).run(sink);
  return true;
}

} // namespace tiga::kernels
