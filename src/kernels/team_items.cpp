#include "kernels/team_items.hpp"

#include <numeric>

#include "base/numbers.hpp"
#include "graph/pieces.hpp"

namespace tiga::kernels {
namespace {

using ir::ScalarOp;
using ir::TensorType;
using InMemory = Item::InMemory;

constexpr std::size_t cell_bytes = 16;
constexpr std::size_t most_bytes_for_one_lane = 32;
constexpr std::int64_t most_turns_in_registers = 8;

/// Beyond this, what a narrower item costs in scratch is little beside the work on the frame.
constexpr std::int64_t most_turns_followed = 4;

/// Whether a broadcast only repeats each element along trailing axes.
bool repeats_in_place(Shape from, const Shape& to) {
  from.insert(from.begin(), to.size() - from.size(), 1);
  return std::all_of(std::ranges::mismatch(from, to).in1, from.end(),
                     [](std::int64_t extent) { return extent == 1; });
}

} // namespace

Team team_for(const ir::Program& program, std::span<const ir::Region> regions) {
  std::vector<TensorType> types;
  const auto note = [&](const ir::ValueIds& values) {
    for (const ir::ValueId value : values) {
      types.push_back(program.tensor(value));
    }
  };
  for (const ir::Region& region : regions) {
    note(region.arguments);
    note(region.yielded);
    for (const ir::Op& inner : region.ops) {
      note(inner.operands);
      note(inner.results);
    }
  }
  Team team;
  std::size_t most_bytes = 0;
  for (const TensorType& type : types) {
    team.frame = std::max(team.frame, type.item_size());
    most_bytes = std::max(most_bytes, type.item_bytes());
  }
  for (const TensorType& type : types) {
    if (type.item_size() == team.frame) {
      const std::size_t bytes = type.dtype == DType::boolean ? 8 : size_of(type.dtype);
      team.cell = std::max(team.cell, static_cast<int>(cell_bytes / bytes));
    }
  }
  const std::int64_t cells = team.frame / std::gcd<std::int64_t>(team.frame, team.cell);
  if (most_bytes > most_bytes_for_one_lane) {
    team.lanes =
        std::min<int>(std::bit_ceil(std::min<std::uint64_t>(cells, 64)), graph::warp_lanes);
  }
  return team;
}

TeamItemWriter::TeamItemWriter(const ir::Program& program, LoopWriter& loops, const Team& team)
    : ItemWriter(program, loops), team_(team),
      frame_cells_(team.frame / std::gcd<std::int64_t>(team.frame, team.cell)),
      lane_(loops.remainder(loops.thread(), team.lanes)) {}

bool TeamItemWriter::follows_frame(std::int64_t size) const {
  return frame_cells_ <= most_turns_followed * team_.lanes &&
         (size == team_.frame || frame_cells_ % size == 0);
}

TeamItemWriter::Deal TeamItemWriter::deal_of(std::int64_t size) const {
  if (size != team_.frame && follows_frame(size)) {
    return {1, frame_cells_, frame_cells_ / size, divide_up(frame_cells_, team_.lanes)};
  }
  auto cell = static_cast<int>(std::gcd<std::int64_t>(size, team_.cell));
  while (size != team_.frame && cell > 1 && size / cell < team_.lanes) {
    cell /= 2;
  }
  return {cell, size / cell, 1, divide_up(size / cell, team_.lanes)};
}

void TeamItemWriter::for_own_chunks(std::int64_t size, ChunkBody body) {
  const Deal deal = deal_of(size);
  const auto chunk_of = [&](Reg cell, int turn) {
    const Reg flat = loops_.scale(loops_.divide(cell, deal.copies), deal.cell);
    return Chunk{{}, 0, deal.cell, new_serial(), flat, turn};
  };
  if (deal.turns > most_turns_in_registers) {
    return loops_.loop(lane_, loops_.index(deal.cells), team_.lanes,
                       [&](Reg cell) { body(chunk_of(cell, -1), {}); });
  }
  // Every lane takes every turn, so that all reach any shuffle.
  for (int turn = 0; turn < deal.turns; ++turn) {
    Reg cell = loops_.add(lane_, loops_.index(std::int64_t{turn} * team_.lanes));
    std::optional<Reg> counts;
    if (std::int64_t{turn + 1} * team_.lanes > deal.cells) {
      counts = loops_.scalar(ScalarOp::less, {cell, loops_.index(deal.cells)});
      cell = loops_.scalar(ScalarOp::minimum, {cell, loops_.index(deal.cells - 1)});
    }
    if (deal.copies > 1) {
      const Reg is_first =
          loops_.scalar(ScalarOp::equal, {loops_.remainder(cell, deal.copies), loops_.index(0)});
      counts = loops_.scalar(ScalarOp::logical_and, {counts.value_or(is_first), is_first});
    }
    body(chunk_of(cell, turn), counts);
  }
}

std::size_t TeamItemWriter::register_bytes(const TensorType& type) const {
  const Deal deal = deal_of(type.item_size());
  const std::int64_t elements = type.item_size() == 1 ? 1 : deal.turns * deal.cell;
  return deal.turns > most_turns_in_registers ? 0 : elements * size_of(type.dtype);
}

Reg TeamItemWriter::room(const TensorType& type, std::int64_t count) {
  const std::size_t bytes = register_bytes(type);
  return bytes > 0 ? loops_.on_stack(bytes * count) : loops_.in_scratch(type.item_bytes() * count);
}

Reg TeamItemWriter::open_room(const TensorType& type) {
  return loops_.in_scratch(type.item_bytes());
}

Reg TeamItemWriter::own_cell(Reg pointer, DType dtype, const Chunk& chunk) {
  return loops_.advance(pointer, loops_.index(chunk.turn), chunk.lanes * size_of(dtype));
}

Item TeamItemWriter::at(Reg pointer, const TensorType& type, int) {
  if (type.item_size() == 1 || loops_.type_of(pointer).memory != Memory::local) {
    return ItemWriter::at(pointer, type);
  }
  Item item = formula(type, [this, pointer, dtype = type.dtype](const Chunk& chunk) {
    return loops_.load(own_cell(pointer, dtype, chunk), dtype, chunk.lanes);
  });
  item.is_dealt = true;
  return item;
}

Item TeamItemWriter::copied(Reg copy, Reg original, const TensorType& type) {
  Item item = at(copy, type, 1);
  if (type.item_size() > 1) {
    item = formula(type, [this, item, whole = at(original, type, 1)](const Chunk& chunk) {
      return read(chunk.turn < 0 ? whole : item, chunk);
    });
    item.original = original;
  }
  return item;
}

void TeamItemWriter::store(Reg pointer, const Item& item, int) {
  const std::int64_t size = element_count(item.shape);
  if (loops_.type_of(pointer).memory != Memory::local) {
    write({pointer, dense_strides(item.shape)}, item);
  } else if (size == 1) {
    ItemWriter::store(pointer, item);
  } else {
    for_own_chunks(size, [&](const Chunk& chunk, std::optional<Reg>) {
      loops_.store(own_cell(pointer, item.dtype, chunk),
                   loops_.splat(read(item, chunk), chunk.lanes));
    });
  }
}

/// The chunk by its coordinates: whole if it lies along one axis, and else element by element.
/// It leaves `memory` with the strides for those.
std::vector<Chunk> TeamItemWriter::located(Shape shape, InMemory& memory, const Chunk& chunk) {
  // An axis that continues the next one in memory is no axis of its own.
  Shape extents;
  Shape strides;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && !strides.empty() &&
        strides.back() == memory.strides[axis] * shape[axis]) {
      extents.back() *= shape[axis];
      strides.back() = memory.strides[axis];
    } else if (shape[axis] > 1) {
      extents.push_back(shape[axis]);
      strides.push_back(memory.strides[axis]);
    }
  }
  memory.strides = strides;
  const int together = extents.back() % chunk.lanes == 0 ? chunk.lanes : 1;
  std::vector<Chunk> parts;
  for (int first = 0; first < chunk.lanes; first += together) {
    Chunk part{std::vector<Reg>(extents.size()), extents.size() - 1, together};
    part.at[0] = first == 0 ? chunk.flat : loops_.add(chunk.flat, loops_.index(first));
    for (std::size_t axis = part.axis; axis > 0; --axis) {
      part.at[axis] = loops_.remainder(part.at[0], extents[axis]);
      part.at[0] = loops_.divide(part.at[0], extents[axis]);
    }
    parts.push_back(part);
  }
  return parts;
}

Reg TeamItemWriter::load_chunk(const Item& item, const Chunk& chunk) {
  Item memory = item;
  const std::vector<Chunk> parts = located(item.shape, std::get<InMemory>(memory.form), chunk);
  return loops_.assemble(static_cast<int>(parts.size()),
                         [&](int part) { return ItemWriter::load_chunk(memory, parts[part]); });
}

void TeamItemWriter::write(const InMemory& memory, const Item& item) {
  // Lanes may still be reading what was there, and will read each other's parts.
  const bool is_read_back = loops_.type_of(memory.pointer).memory == Memory::scratch;
  if (is_read_back) {
    loops_.barrier();
  }
  if (const std::int64_t size = element_count(item.shape); size == 1) {
    loops_.when(loops_.scalar(ScalarOp::equal, {lane_, loops_.index(0)}),
                [&] { ItemWriter::store(memory.pointer, item); });
  } else {
    for_own_chunks(size, [&](const Chunk& chunk, std::optional<Reg> counts) {
      const Reg value = loops_.splat(read(item, chunk), chunk.lanes);
      const auto store_parts = [&] {
        InMemory target = memory;
        int first = 0;
        for (const Chunk& part : located(item.shape, target, chunk)) {
          store_chunk(target, part, loops_.extract(value, first++, part.lanes));
        }
      };
      counts ? loops_.when(*counts, store_parts) : store_parts();
    });
  }
  if (is_read_back) {
    loops_.barrier();
  }
}

Item TeamItemWriter::broadcast(const Item& item, const Shape& shape) {
  const std::int64_t narrow = element_count(item.shape);
  const std::int64_t wide = element_count(shape);
  if (narrow == wide) {
    return reshape(item, {item.dtype, shape});
  }
  if (!std::holds_alternative<Item::Formula>(item.form) || !follows_frame(narrow) ||
      !follows_frame(wide) || !repeats_in_place(item.shape, shape)) {
    return ItemWriter::broadcast(item, shape);
  }
  Item repeated = formula({item.dtype, shape}, [this, item, ratio = wide / narrow](Chunk chunk) {
    chunk.flat = loops_.divide(chunk.flat, ratio);
    chunk.lanes = 1;
    return read(item, chunk);
  });
  repeated.is_dealt = item.is_dealt;
  return repeated;
}

/// A formula names its chunks in row-major order, so it has any shape of its size.
Item TeamItemWriter::reshape(const Item& item, const TensorType& type) {
  const auto* memory = std::get_if<InMemory>(&item.form);
  if (memory == nullptr || item.shape == type.shape) {
    return {item.dtype, type.shape, item.form, item.is_dealt, item.original};
  }
  if (memory->strides == dense_strides(item.shape)) {
    return at(memory->pointer, type, 1);
  }
  return formula(type, [this, item](const Chunk& chunk) { return read(item, chunk); });
}

/// Among each `lanes` neighbours, of which runs of `from_distance` have the same value already.
Reg TeamItemWriter::fold_across(Fold fold, Reg value, std::int64_t from_distance,
                                std::int64_t lanes) {
  for (std::int64_t distance = from_distance; distance < lanes; distance *= 2) {
    value = loops_.fold(fold, value,
                        loops_.shuffle(value, loops_.index(distance), loops_.index(team_.lanes)));
  }
  return value;
}

Item TeamItemWriter::fold_all(const Item& item, const TensorType& type, Fold fold) {
  const Reg total = loops_.on_stack(size_of(type.dtype));
  const Reg identity = loops_.fold_identity(fold, type.dtype);
  loops_.store(total, identity);
  for_own_chunks(element_count(item.shape), [&](const Chunk& chunk, std::optional<Reg> counts) {
    Reg value = loops_.fold_lanes(fold, loops_.splat(read(item, chunk), chunk.lanes));
    value = counts ? loops_.choose(*counts, value, identity) : value;
    loops_.store(total, loops_.fold(fold, loops_.load(total, type.dtype), value));
  });
  return in_register(fold_across(fold, loops_.load(total, type.dtype), 1, team_.lanes), type);
}

/// Each lane walks along the axis for its own elements of the result. `inner` elements lie between
/// two steps.
Item TeamItemWriter::fold_in_turn(const Item& item, const TensorType& type, std::int64_t inner,
                                  Fold fold) {
  const std::int64_t size = element_count(item.shape);
  const std::int64_t length = size / type.item_size();
  const Item open = item.is_dealt ? Item{item.dtype, item.shape, in_memory(item)} : item;
  const auto walk = [&](Reg result, int lanes) {
    const Reg first = loops_.add(loops_.scale(loops_.divide(result, inner), length * inner),
                                 loops_.remainder(result, inner));
    const Reg total = loops_.on_stack(lanes * size_of(type.dtype));
    loops_.store(total, loops_.splat(loops_.fold_identity(fold, type.dtype), lanes));
    loops_.loop(loops_.index(0), loops_.index(length), 1, [&](Reg step) {
      const Reg flat = loops_.add(first, loops_.scale(step, inner));
      const Reg value = read(open, {{}, 0, lanes, new_serial(), flat});
      loops_.store(total, loops_.fold(fold, loops_.load(total, type.dtype, lanes), value));
    });
    return loops_.load(total, type.dtype, lanes);
  };
  const bool has_wide_cells = size == team_.frame || !follows_frame(size);
  return detached(formula(type, [&](const Chunk& chunk) {
    if (has_wide_cells && inner % chunk.lanes == 0) {
      return walk(chunk.flat, chunk.lanes);
    }
    return loops_.assemble(
        chunk.lanes, [&](int lane) { return walk(loops_.add(chunk.flat, loops_.index(lane)), 1); });
  }));
}

Item TeamItemWriter::reduce(const Item& item, const TensorType& type, std::size_t axis, Fold fold) {
  const std::int64_t size = element_count(item.shape);
  if (item.shape[axis] == 1) {
    return reshape(item, type);
  }
  if (type.item_size() == 1) {
    return fold_all(item, type, fold);
  }
  const std::int64_t inner = dense_strides(item.shape)[axis];
  const std::int64_t span = deal_of(type.item_size()).copies;
  if (inner > 1 || !follows_frame(size) || !follows_frame(type.item_size()) ||
      team_.lanes % span != 0) {
    return fold_in_turn(item, type, inner, fold);
  }
  const Reg result = room(type, 1);
  for_own_chunks(size, [&](Chunk chunk, std::optional<Reg>) {
    const Reg own = loops_.fold_lanes(fold, loops_.splat(read(item, chunk), chunk.lanes));
    chunk.lanes = 1;
    loops_.store(own_cell(result, type.dtype, chunk),
                 fold_across(fold, own, deal_of(size).copies, span));
  });
  return at(result, type, 1);
}

} // namespace tiga::kernels
