#include "kernels/kernel_writer.hpp"

#include <cstddef>

#include "base/fail.hpp"
#include "device/kernel.hpp"
#include "graph/pieces.hpp"

namespace tiga::kernels {
namespace {

using ir::ApplyRegion;

/// Whether a combine can overwrite its state as it goes: each element depends only on its own.
bool combines_in_place(const ir::Region& combine) {
  return combine.yielded.size() == 1 && std::ranges::all_of(combine.ops, [](const ir::Op& op) {
           return op.kind <= ir::OpKind::cast;
         });
}

} // namespace

bool only_single_elements(const ir::Program& program, std::span<const ir::Region> regions) {
  const auto single = [&](const ir::ValueIds& values) {
    return std::ranges::all_of(
        values, [&](ir::ValueId value) { return program.tensor(value).item_size() == 1; });
  };
  return std::ranges::all_of(regions, [&](const ir::Region& region) {
    return single(region.arguments) && single(region.yielded) &&
           std::ranges::all_of(region.ops, [&](const ir::Op& op) {
             return single(op.operands) && single(op.results);
           });
  });
}

KernelWriter::KernelWriter(const ir::Program& program, const ir::Op& op, std::optional<Team> team,
                           std::optional<Tiling> tiling)
    : program_(program), op_(op), team_(team), tiling_(tiling), loops_(team_lanes()),
      items_(team && team->lanes > 1 ? std::make_unique<TeamItemWriter>(program, loops_, *team)
                                     : std::make_unique<ItemWriter>(program, loops_)),
      visit_(read_visit()), state_types_(interface_of(program, op).states) {
  // Everything is loaded here, because a compiler cannot know that stores leave the table alone.
  const TableShape shape = interface_of(program, op).shape;
  const auto array_at = [&](std::size_t index, const ir::TensorType& type, Memory memory) {
    return loops_.load_pointer(table_word(index), memory, type.item_bytes());
  };
  const std::vector<ir::Read> reads = ir::reads_of(program, op);
  for (std::size_t index = 0; index < reads.size(); ++index) {
    const ir::TensorType& type = program.tensor(reads[index].value);
    const Reg data = array_at(TableShape::read(index), type, Memory::read_only);
    if (reads[index].access == ir::Access::whole) {
      parameters_.emplace(reads[index].value, items_->at(data, type));
      parameter_pointers_.emplace(reads[index].value, data);
    } else {
      fields_.push_back(
          {reads[index], type, data, array_at(TableShape::ghosts(index), type, Memory::read_only)});
    }
  }
  edge_outputs_ = op.results.size() - op.regions.back().yielded.size();
  if (tiling) {
    tiled_results_ = op.kind == ir::OpKind::map ? op.results.size() : edge_outputs_;
  }
  for (const std::optional<Fold>& fold : ir::result_folds(op)) {
    const ir::TensorType& type = program.tensor(op.results[results_.size()]);
    Result result{type, fold, array_at(shape.result(results_.size()), type, Memory::written), {}};
    if (fold && results_.size() >= tiled_results_) {
      result.running = items_->room(type, running_lanes(type));
      items_->store(result.running, items_->filled(loops_.fold_identity(*fold, type.dtype), type),
                    running_lanes(type));
    }
    results_.push_back(result);
  }
  for (std::size_t index = 0; index < shape.states; ++index) {
    waiting_.push_back(array_at(shape.state(index), state_types_[index], Memory::written));
  }
}

KernelWriter::Visit KernelWriter::read_visit() {
  const auto number = [&](std::int64_t offset) {
    return loops_.load(loops_.advance(loops_.visit(), offset), DType::int64);
  };
  const auto flag = [&](std::int64_t offset) {
    return loops_.cast(number(offset), DType::boolean);
  };
  if (team_) {
    return {loops_.divide(loops_.thread(), graph::warp_lanes),
            loops_.divide(loops_.thread(), team_lanes()), integer(Word::rows),
            flag(offsetof(Launch, resumes)), loops_.constant(DType::boolean, 1, 0)};
  }
  return {number(offsetof(graph::Visit, block)), number(offsetof(graph::Visit, first_row)),
          number(offsetof(graph::Visit, end_row)), flag(offsetof(graph::Visit, resumes)),
          flag(offsetof(graph::Visit, finishes))};
}

/// How many rows of single elements a thread takes at once.
int KernelWriter::lanes_of_rows() const {
  return team_ ? 1 : 8;
}

int KernelWriter::running_lanes(const ir::TensorType& type) const {
  return type.item_size() == 1 ? lanes_of_rows() : 1;
}

Reg KernelWriter::table_word(std::size_t index) {
  return loops_.advance(loops_.table(), static_cast<std::int64_t>(index * sizeof(void*)));
}

Reg KernelWriter::pointer(Word word) {
  return loops_.load_pointer(table_word(TableShape::word(word)), Memory::read_only, 16);
}

Reg KernelWriter::integer(Word word) {
  return loops_.load(table_word(TableShape::word(word)), DType::int64);
}

Reg KernelWriter::block() {
  return team_ ? loops_.divide(loops_.thread(), device::block_threads) : visit_.block;
}

Reg KernelWriter::blocks() {
  return loops_.divide(loops_.threads(), device::block_threads);
}

Reg KernelWriter::launch_number(std::int64_t offset) {
  return loops_.load(loops_.advance(loops_.visit(), offset), DType::int64);
}

Reg KernelWriter::launch_array(std::int64_t offset) {
  return loops_.load_pointer(loops_.advance(loops_.visit(), offset), Memory::read_only, 16);
}

Item KernelWriter::item_at(Reg array, const ir::TensorType& type, Reg row, int lanes) {
  return items_->at(loops_.advance(array, row, type.item_bytes()), type, lanes);
}

KernelWriter::State KernelWriter::new_state(std::int64_t count) {
  State state;
  for (const ir::TensorType& type : state_types_) {
    state.push_back(items_->room(type, count));
  }
  return state;
}

KernelWriter::State KernelWriter::state_at(const State& states, Reg index) {
  State state;
  for (std::size_t part = 0; part < states.size(); ++part) {
    state.push_back(loops_.advance(states[part], index, state_types_[part].item_bytes()));
  }
  return state;
}

Items KernelWriter::load_state(const State& state, int lanes) {
  Items items;
  for (std::size_t part = 0; part < state.size(); ++part) {
    items.push_back(items_->at(state[part], state_types_[part], lanes));
  }
  return items;
}

void KernelWriter::store_state(const State& state, const Items& items, int lanes) {
  for (std::size_t part = 0; part < state.size(); ++part) {
    items_->store(state[part], items[part], lanes);
  }
}

Items KernelWriter::evaluate(const ir::Region& region, const Items& arguments, FieldReader reader) {
  return items_->evaluate(region, arguments, [&](const ir::Read& read) {
    if (read == ir::edge_id_read) {
      return ItemWriter::in_register(loops_.cast(edge_, DType::int32), {DType::int32});
    }
    return read.access == ir::Access::whole ? parameters_.at(read.value) : reader(field(read));
  });
}

Items KernelWriter::evaluate(ApplyRegion region, const Items& arguments) {
  return evaluate(op_.region(region), arguments,
                  [](const Field&) -> Item { broken_invariant("a reducer reads no field"); });
}

Items KernelWriter::identity() {
  return evaluate(ApplyRegion::identity, {});
}

Items KernelWriter::identity(Reg row) {
  return evaluate(op_.region(ApplyRegion::identity), {},
                  [&](const Field& field) { return item_at(field.data, field.type, row); });
}

void KernelWriter::prefetch_edge_outputs(Reg edge) {
  for (const Result& result : std::span(results_).first(edge_outputs_)) {
    if (!result.fold) {
      loops_.prefetch(loops_.advance(result.data, edge, result.type.item_bytes()));
    }
  }
}

Items KernelWriter::send(FieldReader reader, Reg edge, const Items& so_far) {
  edge_ = edge;
  Items messages = evaluate(op_.region(ApplyRegion::edge), so_far, reader);
  const std::size_t count = messages.size() - edge_outputs_;
  for (std::size_t output = 0; output < edge_outputs_; ++output) {
    deliver(results_[output], messages[count + output], edge, 1);
  }
  messages.erase(messages.begin() + static_cast<std::ptrdiff_t>(count), messages.end());
  return evaluate(ApplyRegion::lift, messages);
}

void KernelWriter::reduce_edge(const State& state, FieldReader reader, Reg edge) {
  Items so_far = op_.attributes.scan() ? load_state(state) : Items();
  for (Item& part : so_far) {
    part = items_->detached(part);
  }
  combine_into(state, send(reader, edge, so_far));
}

void KernelWriter::combine_into(const State& state, const Items& right, int lanes) {
  Items both = load_state(state, lanes);
  both.insert(both.end(), right.begin(), right.end());
  Items next = evaluate(ApplyRegion::combine, both);
  if (!combines_in_place(op_.region(ApplyRegion::combine))) {
    for (Item& item : next) {
      item = items_->detached(item);
    }
  }
  store_state(state, next, lanes);
}

void KernelWriter::reduce_in_lanes(const State& state, int lanes,
                                   FunctionRef<void(const State&)> fill) {
  const State wide = new_state(lanes);
  store_state(wide, identity(), lanes);
  fill(wide);
  for (int half = lanes / 2; half > 0; half /= 2) {
    combine_into(wide, load_state(state_at(wide, loops_.index(half)), half), half);
  }
  combine_into(state, load_state(wide));
}

void KernelWriter::deliver(const Result& result, const Item& item, Reg position, int lanes) {
  if (result.fold) {
    items_->fold_into(result.running, *result.fold, item, lanes);
  } else {
    items_->store(loops_.advance(result.data, position, result.type.item_bytes()), item, lanes);
  }
}

void KernelWriter::finish_row(Reg row, const Items& state, int lanes) {
  const Items reduced =
      op_.kind == ir::OpKind::apply ? evaluate(ApplyRegion::finalize, state) : Items();
  const Items outputs = evaluate(op_.regions.back(), reduced, [&](const Field& field) {
    return item_at(field.data, field.type, row, lanes);
  });
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    deliver(results_[edge_outputs_ + output], outputs[output], row, lanes);
  }
}

void KernelWriter::for_rows(int lanes, FunctionRef<void(Reg, int)> body) {
  if (team_) {
    return loops_.sweep(visit_.first_row, visit_.end_row,
                        loops_.divide(loops_.threads(), team_lanes()),
                        [&](Reg row) { body(row, 1); });
  }
  Reg tail = visit_.first_row;
  if (lanes > 1) {
    const Reg rows = loops_.scalar(ir::ScalarOp::subtract, {visit_.end_row, visit_.first_row});
    const Reg vectors = loops_.scalar(ir::ScalarOp::divide, {rows, loops_.index(lanes)});
    tail = loops_.add(visit_.first_row, loops_.scale(vectors, lanes));
    loops_.loop(visit_.first_row, tail, lanes, [&](Reg row) { body(row, lanes); });
  }
  loops_.loop(tail, visit_.end_row, 1, [&](Reg row) { body(row, 1); });
}

void KernelWriter::finish_rows(FunctionRef<Items(Reg, int)> state_of) {
  const auto finishing = std::span(op_.regions).last(op_.kind == ir::OpKind::apply ? 2 : 1);
  const bool across_rows =
      !ir::row_space(program_, op_).empty() && only_single_elements(program_, finishing);
  for_rows(across_rows ? lanes_of_rows() : 1,
           [&](Reg row, int lanes) { finish_row(row, state_of(row, lanes), lanes); });
}

void KernelWriter::fold_across_teams(const Result& result) {
  for (int distance = team_lanes(); team_ && distance < graph::warp_lanes; distance *= 2) {
    const Item other = items_->shuffled(items_->at(result.running, result.type),
                                        loops_.index(distance), loops_.index(graph::warp_lanes));
    items_->fold_into(result.running, result.fold.value_or(Fold::sum), other);
  }
}

LoopFunction KernelWriter::finish() && {
  loops_.when(visit_.finishes, [&] {
    for (const Result& result : std::span(results_).subspan(tiled_results_)) {
      if (!result.fold) {
        continue;
      }
      fold_across_teams(result);
      Item total = items_->at(result.running, result.type, running_lanes(result.type));
      if (auto* lanes = std::get_if<Item::InRegister>(&total.form)) {
        lanes->value = loops_.fold_lanes(*result.fold, lanes->value);
      }
      const auto keep = [&] {
        items_->store(loops_.advance(result.data, visit_.block, result.type.item_bytes()), total);
      };
      if (team_) {
        const Reg lane = loops_.remainder(loops_.thread(), graph::warp_lanes);
        loops_.when(loops_.scalar(ir::ScalarOp::less, {lane, loops_.index(team_lanes())}), keep);
      } else {
        keep();
      }
    }
  });
  LoopFunction function = std::move(loops_).finish();
  function.tile = tiling_ ? tiling_->rows : 0;
  function.tiled_results = tiled_results_;
  return function;
}

} // namespace tiga::kernels
