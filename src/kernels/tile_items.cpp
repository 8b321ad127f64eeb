#include "kernels/tile_items.hpp"

#include <algorithm>
#include <numeric>

#include "ir/products.hpp"

namespace tiga::kernels {
namespace {

using ir::OpKind;
using ir::ScalarOp;
using ir::TensorType;
using InMemory = Item::InMemory;

/// In `remapped`: an axis of extent 1 that the old item does not have.
constexpr std::int64_t new_axis = -1;

/// A larger value is computed again for each use.
constexpr std::int64_t most_stored_elements = 1 << 14;

Shape axes_from(std::int64_t first, std::int64_t end) {
  Shape axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Items factors_of(const Item& item) {
  return item.product ? item.product->factors : Items{item};
}

Shape joined(std::initializer_list<Shape> parts) {
  Shape all;
  for (const Shape& part : parts) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

} // namespace

TileWriter::TileWriter(const ir::Program& program, LoopWriter& loops, const Tiling& tiling,
                       std::int64_t heads)
    : ItemWriter(program, loops), tiling_(tiling), heads_(heads) {}

TensorType TileWriter::of_head(TensorType type) const {
  if (!type.shape.empty() && type.shape[0] == heads_) {
    type.shape[0] = 1;
  }
  return type.item();
}

Reg TileWriter::allocate(std::size_t bytes) {
  return tiling_.machine.is_gpu() ? loops_.in_block(bytes) : loops_.in_scratch(bytes);
}

Reg TileWriter::room(const TensorType& type, std::int64_t count) {
  return allocate(type.item_bytes() * count);
}

Shape TileWriter::tile_of(const Item& item) const {
  if (element_count(item.shape) == 1) {
    return Shape(is_crossed() ? 2 : 1, 1);
  }
  return is_crossed() ? Shape(item.shape.end() - 2, item.shape.end()) : Shape{item.shape[0]};
}

Shape TileWriter::with_tile(Shape item, const Shape& tile) const {
  item.insert(is_crossed() ? item.end() : item.begin(), tile.begin(), tile.end());
  return item;
}

Item TileWriter::uniform(Reg pointer, const TensorType& type) {
  return at(pointer, {type.dtype, with_tile(type.shape, Shape(is_crossed() ? 2 : 1, 1))});
}

Item TileWriter::gathered(const TensorType& type, std::int64_t count, Locator locate) {
  const Shape shape = joined({{count}, type.shape});
  const Shape strides = joined({{0}, dense_strides(type.shape)});
  return formula({type.dtype, shape}, [=, this, locate = std::move(locate)](const Chunk& chunk) {
    if (chunk.axis != 0) {
      return load_chunk({type.dtype, shape, InMemory{locate(chunk.at[0]), strides}}, chunk);
    }
    return loops_.assemble(chunk.lanes, [&](int lane) {
      const InMemory one{locate(loops_.add(chunk.at[0], loops_.index(lane))), strides};
      return loops_.load(address(one, type.dtype, chunk), type.dtype);
    });
  });
}

Item TileWriter::counting(Reg first, std::int64_t count) {
  return formula({DType::int32, {count}}, [this, first](const Chunk& chunk) {
    const Reg steps = loops_.assemble(
        chunk.lanes, [&](int lane) { return loops_.constant(DType::int32, lane, 0); });
    return loops_.add(loops_.cast(loops_.add(first, chunk.at[0]), DType::int32), steps);
  });
}

void TileWriter::scatter(const Item& item, Reg count, const Locator& locate) {
  Shape strides = dense_strides(item.shape);
  strides[0] = 0;
  for_each_chunk(item.shape, [&](const Chunk& chunk) {
    const Reg value = loops_.splat(read(item, chunk), chunk.lanes);
    Chunk part = chunk;
    part.lanes = chunk.axis == 0 ? 1 : chunk.lanes;
    for (int lane = 0; lane < chunk.lanes; lane += part.lanes) {
      const Reg number = loops_.add(chunk.at[0], loops_.index(lane));
      loops_.when(loops_.less(number, count), [&] {
        store_chunk({locate(number), strides}, part, loops_.extract(value, lane, part.lanes));
      });
    }
  });
}

Item TileWriter::as_sources(const Item& listed) {
  return remapped(listed, joined({axes_from(1, std::ssize(listed.shape)), {0, new_axis}}));
}

Item TileWriter::as_rows(const Item& listed) {
  return remapped(listed, joined({axes_from(1, std::ssize(listed.shape)), {new_axis, 0}}));
}

Item TileWriter::rows_listed(const Item& crossed) {
  const auto rank = std::ssize(crossed.shape);
  return remapped(crossed, joined({{rank - 1}, axes_from(0, rank - 2)}));
}

/// Axis `i` of the result is axis `old_axes[i]` of the item. Any that is left out has the extent 1.
Item TileWriter::remapped(const Item& item, const Shape& old_axes) {
  const auto picked = [&](const Shape& numbers, std::int64_t otherwise) {
    Shape chosen;
    for (const std::int64_t axis : old_axes) {
      chosen.push_back(axis == new_axis ? otherwise : numbers[axis]);
    }
    return chosen;
  };
  Item result{item.dtype, picked(item.shape, 1), item.form};
  if (auto* memory = std::get_if<InMemory>(&result.form)) {
    memory->strides = picked(memory->strides, 0);
  } else if (std::holds_alternative<Item::Formula>(item.form)) {
    result = formula({item.dtype, result.shape}, [this, item, old_axes](const Chunk& chunk) {
      Chunk old{std::vector(item.shape.size(), loops_.index(0)), 0, chunk.lanes, new_serial()};
      for (std::size_t axis = 0; axis < old_axes.size(); ++axis) {
        if (old_axes[axis] != new_axis) {
          old.at[old_axes[axis]] = chunk.at[axis];
          old.axis = axis == chunk.axis ? old_axes[axis] : old.axis;
        }
      }
      return read(item, old);
    });
  }
  if (item.product) {
    Product product = *item.product;
    for (Item& factor : product.factors) {
      factor = remapped(factor, old_axes);
    }
    result.product = std::make_shared<Product>(product);
  }
  return result;
}

Item TileWriter::padded(const Item& item, std::size_t rank) {
  if (item.shape.size() == rank) {
    return item;
  }
  Shape axes = axes_from(0, std::ssize(item.shape));
  axes.insert(axes.begin() + (is_crossed() || axes.empty() ? 0 : 1), rank - axes.size(), new_axis);
  return remapped(item, axes);
}

/// It gives the items one rank.
Shape TileWriter::common_shape(Items& items) {
  Shape shape;
  for (const Item& item : items) {
    shape.resize(std::max(shape.size(), item.shape.size()), 1);
  }
  for (Item& item : items) {
    item = padded(item, shape.size());
    std::ranges::transform(shape, item.shape, shape.begin(), std::ranges::max);
  }
  return shape;
}

Item TileWriter::stored(const Item& item) {
  if (!std::holds_alternative<Item::Formula>(item.form)) {
    return item;
  }
  return {item.dtype, item.shape, in_memory(item)};
}

Item TileWriter::broadcast(const Item& item, const Shape& shape) {
  Item fitting = padded(item, shape.size());
  if (fitting.shape == shape) {
    return fitting;
  }
  const Item kept = stored(fitting);
  Item wide = ItemWriter::broadcast(kept, shape);
  wide.product = std::make_shared<Product>(Product{factors_of(kept), true});
  return wide;
}

Item TileWriter::reshape(const Item& item, const TensorType& type) {
  Shape old_axes;
  std::size_t next = 0;
  for (const std::int64_t extent : type.shape) {
    while (extent > 1 && item.shape[next] == 1) {
      ++next;
    }
    if (extent > 1 && item.shape[next] != extent) {
      return ItemWriter::reshape(item, type);
    }
    old_axes.push_back(extent > 1 ? static_cast<std::int64_t>(next++) : new_axis);
  }
  return remapped(item, old_axes);
}

Item TileWriter::scalar(ScalarOp op, Items operands) {
  const Shape shape = common_shape(operands);
  const bool compares = ir::info_of(op).rule == ir::TypeRule::comparison;
  return elementwise(
      {compares ? DType::boolean : operands.back().dtype, shape}, operands,
      [this, op](std::vector<Reg> values) { return loops_.scalar(op, std::move(values)); });
}

Item TileWriter::multiplied(ScalarOp op, Items operands) {
  const Shape shape = common_shape(operands);
  Product product{{}, op == ScalarOp::multiply};
  for (Item& operand : operands) {
    operand = broadcast(operand, shape);
    std::ranges::copy(factors_of(operand), std::back_inserter(product.factors));
    product.is_plain = product.is_plain && (!operand.product || operand.product->is_plain);
  }
  // Further factors are taken in another order, which can overflow otherwise.
  product.is_plain = product.is_plain && product.factors.size() == 2;
  Item result = scalar(op, operands);
  if (constexpr std::size_t most_factors = 8; product.factors.size() <= most_factors) {
    result.product = std::make_shared<Product>(product);
  }
  return result;
}

Item TileWriter::expanded(const Item& item) {
  Shape shape = item.shape;
  if (is_crossed()) {
    shape.end()[-2] = tiling_.sources;
  }
  (is_crossed() ? shape.back() : shape[0]) = tiling_.rows;
  return broadcast(item, shape);
}

Item TileWriter::masked(const Item& item, const Item& mask, Fold fold) {
  const Item whole = expanded(item);
  const Item identity = in_register(loops_.fold_identity(fold, item.dtype), {item.dtype});
  Item result = scalar(ScalarOp::where, {mask, whole, identity});
  if (fold == Fold::sum && is_floating(item.dtype)) {
    const Item one = in_register(loops_.constant(item.dtype, 0, 1), {item.dtype});
    Items factors = factors_of(whole);
    factors.push_back(padded(scalar(ScalarOp::where, {mask, one, identity}), whole.shape.size()));
    result.product = std::make_shared<Product>(Product{factors, false});
  }
  return result;
}

Item TileWriter::evaluate_op(const ir::Op& op, const Items& operands, int uses) {
  Shape tile(is_crossed() ? 2 : 1, 1);
  for (const Item& operand : operands) {
    std::ranges::transform(tile, tile_of(operand), tile.begin(), std::ranges::max);
  }
  const TensorType own = of_head(program().tensor(op.results[0]));
  const TensorType type{own.dtype, with_tile(own.shape, tile)};
  const int added = is_crossed() ? 0 : 1;
  if (op.kind == OpKind::permute) {
    Shape axes = op.attributes.integers("axes");
    std::ranges::for_each(axes, [&](std::int64_t& axis) { axis += added; });
    const auto rank = std::ssize(axes);
    return remapped(operands[0], with_tile(axes, is_crossed() ? Shape{rank, rank + 1} : Shape{0}));
  }
  Items fitted = operands;
  for (std::size_t index = 0; op.kind == OpKind::concat && index < operands.size(); ++index) {
    const Shape part = of_head(program().tensor(op.operands[index])).shape;
    fitted[index] = broadcast(operands[index], with_tile(part, tile));
  }
  const Item result = ir::is_product(op) && is_floating(type.dtype)
                          ? multiplied(op.scalar, operands)
                          : compute(op, type, fitted, added);
  const auto is_whole = [&](const Item& factor) { return factor.shape == result.shape; };
  const bool is_worth_storing = uses > 1 && type.item_size() <= most_stored_elements &&
                                std::ranges::any_of(factors_of(result), is_whole);
  return is_worth_storing ? stored(result) : result;
}

void TileWriter::spread(const Shape& counts, FunctionRef<void(const std::vector<Reg>&)> body) {
  std::vector<Reg> at(counts.size(), loops_.index(0));
  const int threads = tiling_.machine.threads;
  if (threads == 1) {
    const std::function<void(std::size_t)> enter = [&](std::size_t axis) {
      if (axis == counts.size()) {
        return body(at);
      }
      if (counts[axis] == 1) {
        return enter(axis + 1);
      }
      loops_.loop(loops_.index(0), loops_.index(counts[axis]), 1, [&](Reg index) {
        at[axis] = index;
        enter(axis + 1);
      });
    };
    return enter(0);
  }
  const std::int64_t total = element_count(counts);
  loops_.loop(loops_.index(0), loops_.index(total), threads, [&](Reg done) {
    const Reg own = loops_.add(done, loops_.remainder(loops_.thread(), threads));
    const auto take = [&] {
      Reg rest = own;
      for (std::size_t axis = counts.size(); axis-- > 0;) {
        if (counts[axis] > 1) {
          at[axis] = loops_.remainder(rest, counts[axis]);
          rest = loops_.divide(rest, counts[axis]);
        }
      }
      body(at);
    };
    total % threads == 0 ? take() : loops_.when(loops_.less(own, loops_.index(total)), take);
  });
  loops_.barrier(threads);
}

void TileWriter::for_each_chunk(const Shape& shape, FunctionRef<void(const Chunk&)> body) {
  if (!tiling_.machine.is_gpu()) {
    return ItemWriter::for_each_chunk(shape, body);
  }
  const std::size_t axis = vector_axis(shape);
  const std::int64_t each =
      std::max<std::int64_t>(element_count(shape) / tiling_.machine.threads, 1);
  const auto lanes = static_cast<int>(
      std::gcd(shape[axis], std::min<std::int64_t>(std::bit_floor(std::uint64_t(each)), 4)));
  Shape counts = shape;
  counts[axis] /= lanes;
  spread(counts, [&](std::vector<Reg> at) {
    at[axis] = loops_.scale(at[axis], lanes);
    body({at, axis, lanes, new_serial()});
  });
}

/// The fold along an axis for one chunk of the result. Several partial ones hide their latency.
Reg TileWriter::walk(const Item& item, std::size_t axis, Fold fold, Chunk chunk) {
  const auto ways = static_cast<int>(std::gcd<std::int64_t>(item.shape[axis], 4));
  std::vector<Reg> partial;
  for (int way = 0; way < ways; ++way) {
    partial.push_back(loops_.on_stack(chunk.lanes * size_of(item.dtype)));
    loops_.store(partial[way], loops_.splat(loops_.fold_identity(fold, item.dtype), chunk.lanes));
  }
  const auto so_far = [&](int way) { return loops_.load(partial[way], item.dtype, chunk.lanes); };
  loops_.loop(loops_.index(0), loops_.index(item.shape[axis]), ways, [&](Reg step) {
    for (int way = 0; way < ways; ++way) {
      chunk.at[axis] = loops_.add(step, loops_.index(way));
      chunk.serial = new_serial();
      loops_.store(partial[way], loops_.fold(fold, so_far(way), read(item, chunk)));
    }
  });
  Reg total = so_far(0);
  for (int way = 1; way < ways; ++way) {
    total = loops_.fold(fold, total, so_far(way));
  }
  return total;
}

void TileWriter::fold_to(const Item& item, std::size_t axis, Fold fold, Sink sink) {
  if (fold == Fold::sum && item.product && contract(item, axis, sink)) {
    return;
  }
  Shape shape = item.shape;
  shape[axis] = 1;
  if (axis == vector_axis(item.shape) && !tiling_.machine.is_gpu()) {
    const Item result = ItemWriter::reduce(item, {item.dtype, shape}, axis, fold);
    return for_each_chunk(shape, [&](const Chunk& chunk) { sink(chunk, read(result, chunk)); });
  }
  for_each_chunk(shape, [&](const Chunk& chunk) { sink(chunk, walk(item, axis, fold, chunk)); });
}

Item TileWriter::folded(const Item& item, std::size_t axis, Fold fold) {
  if (item.shape[axis] == 1) {
    return item;
  }
  TensorType type{item.dtype, item.shape};
  type.shape[axis] = 1;
  const InMemory result{room(type, 1), dense_strides(type.shape)};
  fold_to(item, axis, fold,
          [&](const Chunk& chunk, Reg value) { store_chunk(result, chunk, value); });
  return view(result, type);
}

void TileWriter::fold_along(Reg total, const Item& item, std::size_t axis, Fold fold) {
  Shape shape = item.shape;
  shape[axis] = 1;
  const InMemory memory{total, dense_strides(shape)};
  fold_to(item, axis, fold, [&](const Chunk& chunk, Reg value) {
    store_chunk(memory, chunk,
                loops_.fold(fold, load_chunk({item.dtype, shape, memory}, chunk), value));
  });
}

Item TileWriter::reduce(const Item& item, const TensorType& type, std::size_t axis, Fold fold) {
  return reshape(folded(item, axis, fold), type);
}

} // namespace tiga::kernels
