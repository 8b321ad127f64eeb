#include "passes/pullback.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace tiga::passes {
namespace {

using ir::OpKind;

Value zeros(Value beside, const Shape& shape) {
  return broadcast(ir::materialize(beside.recorder(), 0, ir::computing_dtype(beside.dtype())),
                   shape);
}

Value summed_to(Value value, const Shape& shape) {
  const Shape from = value.shape();
  const auto added = std::ssize(from) - std::ssize(shape);
  for (auto axis = std::ssize(from) - 1; axis >= 0; --axis) {
    if (from[axis] != 1 && (axis < added || shape[axis - added] == 1)) {
      value = reduce(value, static_cast<int>(axis));
    }
  }
  return value.shape() == shape ? value : reshape(value, shape);
}

Value padded(Value part, int axis, std::int64_t begin, Shape shape) {
  const std::int64_t after = shape[axis] - begin - part.shape()[axis];
  Values parts{part};
  if (shape[axis] = begin; begin > 0) {
    parts.insert(parts.begin(), zeros(part, shape));
  }
  if (shape[axis] = after; after > 0) {
    parts.push_back(zeros(part, shape));
  }
  return concat(parts, axis);
}

/// The cotangent of what `fold` folded into `result`, in the shape of `operand`. Ties share it.
Value unfolded(Fold fold, Value cotangent, Value operand, Value result,
               FunctionRef<Value(Value)> sum) {
  if (fold == Fold::sum) {
    return broadcast(cotangent, operand.shape());
  }
  const Value wins = equal(operand, result);
  return where(wins, cotangent / sum(cast(wins, cotangent.dtype())), 0);
}

} // namespace

void Pullback::accumulate(const ir::Read& read, Value cotangent) {
  if (const auto [entry, first] = cotangents_.try_emplace(read, cotangent); !first) {
    entry->second = entry->second + cotangent;
  }
}

void Pullback::add(ir::ValueId value, Value cotangent) {
  if (!active_[value]) {
    return;
  }
  const ir::TensorType& type = program_.tensor(value);
  cotangent = summed_to(cast(cotangent, ir::computing_dtype(type.dtype)), type.shape);
  const bool over_rows = ir::type_of(cotangent).has_rows() && !type.has_rows();
  accumulate({value, ir::Access::whole},
             over_rows ? reduce_rows(cotangent) : ir::with_rows(cotangent, type.space));
}

std::optional<Value> Pullback::find(ir::ValueId value) const {
  const auto found = cotangents_.find({value, ir::Access::whole});
  return found == cotangents_.end() ? std::nullopt : std::optional(found->second);
}

Value Pullback::find_or_zero(ir::ValueId value) const {
  const std::optional<Value> found = find(value);
  const ir::TensorType& type = program_.tensor(value);
  return found ? *found : ir::with_rows(zeros(replay_[value], type.shape), type.space);
}

void Pullback::sweep(const ir::Region& region) {
  for (auto position = std::ssize(region.ops) - 1; position >= 0; --position) {
    const ir::Op& op = region.ops[position];
    const auto reached = std::ranges::find_if(
        op.results, [&](ir::ValueId result) { return find(result).has_value(); });
    if (reached == op.results.end()) {
      continue;
    }
    const ir::Recorder::Attribution made_for(replay_[*reached].recorder(), op);
    if (op.is_field_read()) {
      accumulate({op.operands[0], ir::access_of(op)}, find_or_zero(*reached));
    } else if (op.is_tensor_op()) {
      pull_tensor_op(op, find_or_zero(*reached));
    } else if (op.kind == OpKind::apply) {
      pull_apply(op);
    } else if (op.kind == OpKind::all_reduce) {
      pull_all_reduce(op);
    } else if (op.kind == OpKind::regroup) {
      pull_regroup(op);
    } else {
      pull_loop(op);
    }
  }
}

void Pullback::pull_all_reduce(const ir::Op& op) {
  Values cotangents;
  for (const ir::ValueId result : op.results) {
    cotangents.push_back(find_or_zero(result));
  }
  cotangents = all_reduce(cotangents);
  for (std::size_t index = 0; index < cotangents.size(); ++index) {
    add(op.operands[index],
        unfolded(op.attributes.fold(), cotangents[index], replay_[op.operands[index]],
                 replay_[op.results[index]], [](Value wins) { return all_reduce(wins); }));
  }
}

void Pullback::pull_regroup(const ir::Op& op) {
  const ir::TensorType& type = program_.tensor(op.operands[0]);
  add(op.operands[0], ir::record(OpKind::regroup, {find_or_zero(op.results[0])},
                                 {{{"space", type.space}, {"shape", type.shape}}}, {}));
}

/// It carries back the cotangents of the state, and the sums for what the body reads from outside.
void Pullback::pull_loop(const ir::Op& op) {
  const ir::Region& body = op.regions.back();
  const std::size_t parts = body.arguments.size();
  std::vector<std::size_t> active_parts;
  Values carried;
  for (std::size_t part = 0; part < parts; ++part) {
    if (active_[body.arguments[part]]) {
      active_parts.push_back(part);
      carried.push_back(find_or_zero(op.results[part]));
    }
  }
  ir::ValueIds invariants = ir::inputs_of({.regions = {body}});
  std::erase_if(invariants, [&](ir::ValueId value) { return !active_[value]; });
  for (const ir::ValueId invariant : invariants) {
    carried.push_back(Pullback(program_, active_, replay_).find_or_zero(invariant));
  }

  const auto step = [&](const Values& state) { return replay_.run(body, state); };
  const auto step_back = [&](const Values& given) {
    auto next = given.begin() + static_cast<std::ptrdiff_t>(parts);
    step({given.begin(), next});
    Pullback inner(program_, active_, replay_);
    for (const std::size_t part : active_parts) {
      inner.add(body.yielded[part], *next++);
    }
    for (const ir::ValueId invariant : invariants) {
      inner.add(invariant, *next++);
    }
    inner.sweep(body);
    Values earlier;
    for (const std::size_t part : active_parts) {
      earlier.push_back(inner.find_or_zero(body.arguments[part]));
    }
    for (const ir::ValueId invariant : invariants) {
      earlier.push_back(inner.find_or_zero(invariant));
    }
    return earlier;
  };
  const Value count = replay_[op.kind == OpKind::repeat ? op.operands[0] : op.results.back()];
  const Values first =
      ir::reverse_loop(count, replay_[ir::ValueIds(op.operands.begin() + 1, op.operands.end())],
                       carried, step, step_back);
  auto next = first.begin();
  for (const std::size_t part : active_parts) {
    add(op.operands[part + 1], *next++);
  }
  for (const ir::ValueId invariant : invariants) {
    add(invariant, *next++);
  }
}

void Pullback::pull_tensor_op(const ir::Op& op, Value cotangent) {
  const Values operands = replay_[op.operands];
  const Value result = replay_[op.results[0]];
  const ir::ValueId first = op.operands[0];
  Shape shape = operands[0].shape();
  const auto axis = [&] { return static_cast<int>(op.attributes.integer("axis")); };
  switch (op.kind) {
  case OpKind::scalar:
    for (std::size_t index = 0; index < operands.size(); ++index) {
      if (active_[op.operands[index]]) {
        const ir::Pull at{cotangent, operands.front(), operands.back(), result,
                          index + 1 == operands.size()};
        add(op.operands[index], ir::info_of(op.scalar).derivative(at));
      }
    }
    return;
  case OpKind::reshape:
    return add(first, reshape(cotangent, shape));
  case OpKind::permute: {
    const Shape axes = op.attributes.integers("axes");
    for (std::int64_t place = 0; place < std::ssize(axes); ++place) {
      shape[axes[place]] = place;
    }
    return add(first, permute(cotangent, shape));
  }
  case OpKind::slice:
    return add(first, padded(cotangent, axis(), op.attributes.integer("begin"), shape));
  case OpKind::concat: {
    std::int64_t end = 0;
    for (const ir::ValueId part : op.operands) {
      const std::int64_t begin = std::exchange(end, end + program_.tensor(part).shape[axis()]);
      add(part, slice(cotangent, axis(), begin, end));
    }
    return;
  }
  case OpKind::reduce: {
    shape[axis()] = 1;
    const auto sum = [&](Value value) { return reshape(reduce(value, axis()), shape); };
    return add(first, unfolded(op.attributes.fold(), reshape(cotangent, shape), operands[0],
                               reshape(result, shape), sum));
  }
  case OpKind::reduce_rows:
    return add(first, unfolded(op.attributes.fold(), cotangent, operands[0], result,
                               [](Value value) { return reduce_rows(value); }));
  default: // a cast, a broadcast or a spread, which add() undoes
    return add(first, cotangent);
  }
}

} // namespace tiga::passes
