#include "kernels/kernel_writer.hpp"

#include <cstddef>

#include "base/fail.hpp"

namespace tiga::kernels {
namespace {

using ir::ApplyRegion;

constexpr int row_lanes = 8;

int running_lanes(const ir::TensorType& type) {
  return type.item_size() == 1 ? row_lanes : 1;
}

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

KernelWriter::KernelWriter(const ir::Program& program, const ir::Op& op)
    : program_(program), op_(op), items_(program, loops_), state_types_(state_types(program, op)) {
  // Everything is loaded here, because a compiler cannot know that stores leave the table alone.
  const auto number = [&](std::int64_t offset) {
    return loops_.load(loops_.advance(loops_.visit(), offset), DType::int64);
  };
  visit_ = {number(offsetof(graph::Visit, block)), number(offsetof(graph::Visit, first_row)),
            number(offsetof(graph::Visit, end_row)),
            loops_.cast(number(offsetof(graph::Visit, resumes)), DType::boolean),
            loops_.cast(number(offsetof(graph::Visit, finishes)), DType::boolean)};

  const TableShape shape = table_shape(program, op);
  const auto pointer_at = [&](std::size_t index) { return loops_.load_pointer(table_word(index)); };
  const std::vector<ir::Read> reads = ir::reads_of(program, op);
  for (std::size_t index = 0; index < reads.size(); ++index) {
    const ir::TensorType& type = program.tensor(reads[index].value);
    const Reg data = pointer_at(TableShape::read(index));
    if (reads[index].access == ir::Access::whole) {
      parameters_.emplace(reads[index].value, items_.at(data, type));
    } else {
      fields_.push_back({reads[index], type, data, pointer_at(TableShape::ghosts(index))});
    }
  }
  for (const std::optional<Fold>& fold : ir::result_folds(op)) {
    const ir::TensorType& type = program.tensor(op.results[results_.size()]);
    Result result{type, fold, pointer_at(shape.result(results_.size())), {}};
    if (fold) {
      result.running = loops_.local(type.dtype, type.item_size() * running_lanes(type));
      items_.store(result.running, items_.filled(loops_.fold_identity(*fold, type.dtype), type),
                   running_lanes(type));
    }
    results_.push_back(result);
  }
  edge_outputs_ = results_.size() - op.regions.back().yielded.size();
  for (std::size_t index = 0; index < shape.states; ++index) {
    waiting_.push_back(pointer_at(shape.state(index)));
  }
}

Reg KernelWriter::table_word(std::size_t index) {
  return loops_.advance(loops_.table(), static_cast<std::int64_t>(index * sizeof(void*)));
}

Reg KernelWriter::pointer(Word word) {
  return loops_.load_pointer(table_word(TableShape::word(word)));
}

Reg KernelWriter::integer(Word word) {
  return loops_.load(table_word(TableShape::word(word)), DType::int64);
}

Item KernelWriter::item_at(Reg array, const ir::TensorType& type, Reg row, int lanes) {
  return items_.at(loops_.advance(array, row, type.item_bytes()), type, lanes);
}

KernelWriter::State KernelWriter::new_state(std::int64_t count) {
  State state;
  for (const ir::TensorType& type : state_types_) {
    state.push_back(loops_.local(type.dtype, type.item_size() * count));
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
    items.push_back(items_.at(state[part], state_types_[part], lanes));
  }
  return items;
}

void KernelWriter::store_state(const State& state, const Items& items, int lanes) {
  for (std::size_t part = 0; part < state.size(); ++part) {
    items_.store(state[part], items[part], lanes);
  }
}

Items KernelWriter::evaluate(const ir::Region& region, const Items& arguments, FieldReader reader) {
  return items_.evaluate(region, arguments, [&](const ir::Read& read) {
    if (read == ir::edge_id_read) {
      return ItemWriter::in_register(loops_.cast(edge_, DType::int32), {DType::int32});
    }
    return read.access == ir::Access::whole
               ? parameters_.at(read.value)
               : reader(*std::ranges::find(fields_, read, &Field::read));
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

void KernelWriter::combine_into(const State& state, const Items& right, int lanes) {
  Items both = load_state(state, lanes);
  both.insert(both.end(), right.begin(), right.end());
  Items next = evaluate(ApplyRegion::combine, both);
  if (!combines_in_place(op_.region(ApplyRegion::combine))) {
    for (Item& item : next) {
      item = items_.detached(item);
    }
  }
  store_state(state, next, lanes);
}

void KernelWriter::deliver(const Result& result, const Item& item, Reg position, int lanes) {
  if (result.fold) {
    items_.fold_into(result.running, *result.fold, item, lanes);
  } else {
    items_.store(loops_.advance(result.data, position, result.type.item_bytes()), item, lanes);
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
  for_rows(across_rows ? row_lanes : 1,
           [&](Reg row, int lanes) { finish_row(row, state_of(row, lanes), lanes); });
}

LoopFunction KernelWriter::finish() && {
  loops_.when(visit_.finishes, [&] {
    for (const Result& result : results_) {
      if (!result.fold) {
        continue;
      }
      Item total = items_.at(result.running, result.type, running_lanes(result.type));
      if (auto* lanes = std::get_if<Item::InRegister>(&total.form)) {
        lanes->value = loops_.fold_lanes(*result.fold, lanes->value);
      }
      items_.store(loops_.advance(result.data, visit_.block, result.type.item_bytes()), total);
    }
  });
  return std::move(loops_).finish();
}

} // namespace tiga::kernels
