#include "kernels/items.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/numbers.hpp"

namespace tiga::kernels {
namespace {

using ir::OpKind;
using ir::TensorType;
using InMemory = Item::InMemory;

/// The same on every machine, so that sums within an item round alike everywhere.
constexpr int chunk_lanes = 16;
constexpr std::int64_t most_unrolled_chunks = 16;

} // namespace

std::size_t vector_axis(const Shape& shape) {
  std::size_t axis = shape.size() - 1;
  while (axis > 0 && shape[axis] == 1) {
    --axis;
  }
  return axis;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (auto axis = std::ssize(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

Reg ItemWriter::room(const TensorType& type, std::int64_t count) {
  return loops_.local(type.dtype, type.item_size() * count);
}

Item ItemWriter::copied(Reg copy, Reg, const TensorType& type) {
  return at(copy, type);
}

Item ItemWriter::formula(const TensorType& type, std::function<Reg(const Chunk&)> read) {
  return {type.dtype, type.shape,
          std::make_shared<std::function<Reg(const Chunk&)>>(std::move(read))};
}

Item ItemWriter::at(Reg pointer, const TensorType& type, int lanes) {
  if (lanes > 1) {
    return in_register(loops_.load(pointer, type.dtype, lanes), type);
  }
  return view({pointer, dense_strides(type.shape)}, type);
}

Item ItemWriter::view(const InMemory& memory, const TensorType& type) {
  if (type.item_size() == 1) {
    return in_register(loops_.load(memory.pointer, type.dtype), type);
  }
  return {type.dtype, type.shape, memory};
}

void ItemWriter::store(Reg pointer, const Item& item, int lanes) {
  if (const auto* held = std::get_if<Item::InRegister>(&item.form)) {
    loops_.store(pointer, loops_.splat(held->value, lanes));
  } else {
    write({pointer, dense_strides(item.shape)}, item);
  }
}

void ItemWriter::fold_into(Reg pointer, Fold fold, const Item& item, int lanes) {
  const TensorType type{item.dtype, item.shape};
  const auto folded = [this, fold](std::vector<Reg> pair) {
    return loops_.fold(fold, pair[0], pair[1]);
  };
  store(pointer, elementwise(type, {at(pointer, type, lanes), item}, folded), lanes);
}

Item ItemWriter::filled(Reg value, const TensorType& type) {
  return broadcast(in_register(value, {type.dtype}), type.shape);
}

Item ItemWriter::detached(const Item& item) {
  if (std::holds_alternative<Item::InRegister>(item.form)) {
    return item;
  }
  const Reg copy = room({item.dtype, item.shape});
  store(copy, item);
  return at(copy, {item.dtype, item.shape});
}

Item ItemWriter::shuffled(const Item& item, Reg distance, Reg width) {
  return detached(elementwise({item.dtype, item.shape}, {item}, [=, this](std::vector<Reg> own) {
    return loops_.shuffle(own[0], distance, width);
  }));
}

InMemory ItemWriter::in_memory(const Item& item) {
  if (const auto* memory = std::get_if<InMemory>(&item.form)) {
    return *memory;
  }
  if (item.original) {
    return {*item.original, dense_strides(item.shape)};
  }
  const Reg copy = open_room({item.dtype, item.shape});
  store(copy, item);
  return {copy, dense_strides(item.shape)};
}

Reg ItemWriter::address(const InMemory& memory, DType dtype, const Chunk& chunk) {
  Reg pointer = memory.pointer;
  for (std::size_t axis = 0; axis < chunk.at.size(); ++axis) {
    pointer = loops_.advance(pointer, chunk.at[axis], memory.strides[axis] * size_of(dtype));
  }
  return pointer;
}

Reg ItemWriter::read(const Item& item, const Chunk& chunk) {
  if (const auto* held = std::get_if<Item::InRegister>(&item.form)) {
    return held->value;
  }
  const auto* computed = std::get_if<Item::Formula>(&item.form);
  return computed != nullptr ? (**computed)(chunk) : load_chunk(item, chunk);
}

Reg ItemWriter::load_chunk(const Item& item, const Chunk& chunk) {
  const auto& memory = std::get<InMemory>(item.form);
  const Reg first = address(memory, item.dtype, chunk);
  const std::int64_t stride = memory.strides[chunk.axis];
  if (stride <= 1) {
    return loops_.load(first, item.dtype, stride == 0 ? 1 : chunk.lanes);
  }
  return loops_.assemble(chunk.lanes, [&](int lane) {
    return loops_.load(loops_.advance(first, loops_.index(lane), stride * size_of(item.dtype)),
                       item.dtype);
  });
}

void ItemWriter::store_chunk(const InMemory& memory, const Chunk& chunk, Reg value) {
  const DType dtype = loops_.type_of(value).dtype;
  value = loops_.splat(value, chunk.lanes);
  const Reg first = address(memory, dtype, chunk);
  const std::int64_t stride = memory.strides[chunk.axis];
  const int together = stride == 1 ? chunk.lanes : 1;
  for (int lane = 0; lane < chunk.lanes; lane += together) {
    loops_.store(loops_.advance(first, loops_.index(lane), stride * size_of(dtype)),
                 loops_.extract(value, lane, together));
  }
}

void ItemWriter::write(const InMemory& memory, const Item& item) {
  for_each_chunk(item.shape,
                 [&](const Chunk& chunk) { store_chunk(memory, chunk, read(item, chunk)); });
}

void ItemWriter::for_each_chunk(const Shape& shape, FunctionRef<void(const Chunk&)> body) {
  Chunk chunk{std::vector<Reg>(shape.size()), vector_axis(shape)};
  const std::int64_t extent = shape[chunk.axis];
  const bool unrolled =
      element_count(shape) / extent * divide_up(extent, chunk_lanes) <= most_unrolled_chunks;
  const std::function<void(std::size_t)> enter = [&](std::size_t axis) {
    if (axis == shape.size()) {
      chunk.serial = new_serial();
      body(chunk);
      return;
    }
    const auto descend = [&](Reg position, std::int64_t lanes) {
      chunk.at[axis] = position;
      chunk.lanes = axis == chunk.axis ? static_cast<int>(lanes) : chunk.lanes;
      enter(axis + 1);
    };
    const std::int64_t step = axis == chunk.axis ? chunk_lanes : 1;
    const std::int64_t looped = unrolled || shape[axis] < 2 * step ? 0 : shape[axis] / step * step;
    if (looped > 0) {
      loops_.loop(loops_.index(0), loops_.index(looped), step,
                  [&](Reg position) { descend(position, step); });
    }
    for (std::int64_t position = looped; position < shape[axis]; position += step) {
      descend(loops_.index(position), std::min(step, shape[axis] - position));
    }
  };
  enter(0);
}

Item ItemWriter::elementwise(const TensorType& type, Items operands,
                             std::function<Reg(std::vector<Reg>)> function) {
  for (Item& operand : operands) {
    operand = broadcast(operand, type.shape);
  }
  const bool is_dealt = std::ranges::any_of(operands, &Item::is_dealt);
  // A value that is used twice in a chunk is computed once.
  auto at_chunk = [this, operands = std::move(operands), function = std::move(function),
                   serial = -1, value = Reg()](const Chunk& chunk) mutable {
    if (serial != chunk.serial) {
      std::vector<Reg> values;
      values.reserve(operands.size());
      for (const Item& operand : operands) {
        values.push_back(read(operand, chunk));
      }
      value = function(std::move(values));
      serial = chunk.serial;
    }
    return value;
  };
  if (type.item_size() == 1) {
    return in_register(at_chunk({}), type);
  }
  Item result = formula(type, at_chunk);
  result.is_dealt = is_dealt;
  return result;
}

Item ItemWriter::broadcast(const Item& item, const Shape& shape) {
  if (item.shape == shape || element_count(shape) == 1) {
    return {item.dtype, shape, item.form, item.is_dealt, item.original};
  }
  if (const auto* held = std::get_if<Item::InRegister>(&item.form)) {
    return formula({item.dtype, shape}, [value = held->value](const Chunk&) { return value; });
  }
  InMemory memory = in_memory(item);
  for (std::size_t axis = 0; axis < item.shape.size(); ++axis) {
    memory.strides[axis] = item.shape[axis] == 1 ? 0 : memory.strides[axis];
  }
  memory.strides.insert(memory.strides.begin(), shape.size() - item.shape.size(), 0);
  return {item.dtype, shape, memory};
}

Item ItemWriter::reshape(const Item& item, const TensorType& type) {
  if (type.item_size() == 1) {
    return {type.dtype, type.shape, item.form};
  }
  const auto* memory = std::get_if<InMemory>(&item.form);
  const bool dense = memory != nullptr && memory->strides == dense_strides(item.shape);
  return at(in_memory(dense ? item : detached(item)).pointer, type);
}

Item ItemWriter::permute(const Item& item, const TensorType& type, const Shape& axes) {
  const InMemory memory = in_memory(item);
  InMemory permuted{memory.pointer, {}};
  for (const std::int64_t axis : axes) {
    permuted.strides.push_back(memory.strides[axis]);
  }
  return view(permuted, type);
}

Item ItemWriter::slice(const Item& item, const TensorType& type, std::int64_t axis,
                       std::int64_t begin) {
  if (item.shape == type.shape) {
    return item;
  }
  InMemory memory = in_memory(item);
  memory.pointer = loops_.advance(memory.pointer, loops_.index(begin),
                                  memory.strides[axis] * size_of(item.dtype));
  return view(memory, type);
}

Item ItemWriter::concat(const Items& items, const TensorType& type, std::int64_t axis) {
  if (items.size() == 1) {
    return items[0];
  }
  const Reg joined = open_room(type);
  InMemory part{joined, dense_strides(type.shape)};
  for (const Item& item : items) {
    write(part, item);
    part.pointer = loops_.advance(part.pointer, loops_.index(item.shape[axis]),
                                  part.strides[axis] * size_of(type.dtype));
  }
  return at(joined, type);
}

Item ItemWriter::reduce(const Item& item, const TensorType& type, std::size_t axis, Fold fold) {
  if (item.shape[axis] == 1) {
    return reshape(item, type);
  }
  // Whole vectors are folded first. Along the vector axis that leaves one vector's lanes to fold.
  const bool along_lanes = axis == vector_axis(item.shape);
  TensorType partial_type{item.dtype, item.shape};
  const std::int64_t lanes =
      along_lanes ? std::min<std::int64_t>(item.shape[axis], chunk_lanes) : 1;
  partial_type.shape[axis] = lanes;
  const InMemory partial{loops_.local(type.dtype, partial_type.item_size()),
                         dense_strides(partial_type.shape)};
  store(partial.pointer, filled(loops_.fold_identity(fold, type.dtype), partial_type));
  for_each_chunk(item.shape, [&](const Chunk& chunk) {
    Chunk target = chunk;
    target.at[axis] = loops_.index(0);
    const Reg pointer = address(partial, type.dtype, target);
    const Reg value = read(item, chunk);
    loops_.store(pointer, loops_.fold(fold, loops_.load(pointer, type.dtype, chunk.lanes), value));
  });
  if (!along_lanes) {
    return at(partial.pointer, type);
  }
  const Reg result = loops_.local(type.dtype, type.item_size());
  for_each_chunk({type.item_size(), lanes}, [&](const Chunk& chunk) {
    const Reg vector =
        loops_.load(loops_.advance(partial.pointer, chunk.at[0], lanes * size_of(type.dtype)),
                    type.dtype, chunk.lanes);
    loops_.store(loops_.advance(result, chunk.at[0], size_of(type.dtype)),
                 loops_.fold_lanes(fold, vector));
  });
  return at(result, type);
}

Item ItemWriter::evaluate_op(const ir::Op& op, const Items& operands, int) {
  return compute(op, program_.tensor(op.results[0]), operands, 0);
}

Item ItemWriter::compute(const ir::Op& op, const TensorType& type, const Items& operands,
                         int added_axes) {
  const ir::Attributes& attributes = op.attributes;
  const auto axis = [&] { return attributes.integer("axis") + added_axes; };
  switch (op.kind) {
  case OpKind::constant:
    return in_register(is_floating(type.dtype)
                           ? loops_.constant(type.dtype, 0, attributes.real("value"))
                           : loops_.constant(type.dtype, attributes.integer("value"), 0),
                       type);
  case OpKind::scalar:
    return elementwise(type, operands, [this, scalar = op.scalar](std::vector<Reg> values) {
      return loops_.scalar(scalar, std::move(values));
    });
  case OpKind::cast:
    return elementwise(type, operands, [this, dtype = type.dtype](std::vector<Reg> values) {
      return loops_.cast(values[0], dtype);
    });
  case OpKind::broadcast:
    return broadcast(operands[0], type.shape);
  case OpKind::reshape:
    return reshape(operands[0], type);
  case OpKind::permute:
    return permute(operands[0], type, attributes.integers("axes"));
  case OpKind::slice:
    return slice(operands[0], type, axis(), attributes.integer("begin"));
  case OpKind::concat:
    return concat(operands, type, axis());
  case OpKind::reduce:
    return reduce(operands[0], type, axis(), attributes.fold());
  case OpKind::spread: // to no space; the verifier lets no other into an item region
    return operands[0];
  default:
    broken_invariant("an item region holds only operations on items");
  }
}

Items ItemWriter::evaluate(const ir::Region& region, const Items& arguments, Reader reader) {
  std::map<ir::ValueId, Item> known;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    known.emplace(region.arguments[index], arguments[index]);
  }
  const auto items_of = [&](const ir::ValueIds& values) {
    Items items;
    for (const ir::ValueId value : values) {
      const auto found = known.find(value);
      items.push_back(found != known.end() ? found->second : reader({value, ir::Access::whole}));
    }
    return items;
  };
  std::map<ir::ValueId, int> uses;
  for (const ir::ValueId value : region.yielded) {
    ++uses[value];
  }
  for (const ir::Op& op : region.ops) {
    for (const ir::ValueId value : op.operands) {
      ++uses[value];
    }
  }
  for (const ir::Op& op : region.ops) {
    if (op.kind == OpKind::edge_id) {
      known.emplace(op.results[0], reader(ir::edge_id_read));
      continue;
    }
    known.emplace(op.results[0], op.is_field_read()
                                     ? reader({op.operands[0], ir::access_of(op)})
                                     : evaluate_op(op, items_of(op.operands), uses[op.results[0]]));
  }
  return items_of(region.yielded);
}

} // namespace tiga::kernels
