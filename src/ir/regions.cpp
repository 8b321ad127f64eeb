// Records the operations that have regions: applies, scans and loops.

#include "base/fail.hpp"
#include "ir/recording.hpp"

namespace tiga {
namespace {

using ir::ApplyRegion;
using ir::OpKind;
using ir::record;
using ir::Recorder;

using EdgeFunction = std::function<EdgeResults(const Values&)>;
using NodeFunction = std::function<std::vector<Output>(const Values&)>;

enum class Rows : std::uint8_t { kept, dropped };

/// Records `body` as a region whose arguments have the types of `like`, and returns what it gave.
/// An empty `body` passes its arguments on.
Values trace(Recorder& recorder, ir::Region& region, const Values& like, const LoopBody& body,
             Rows rows) {
  std::vector<ir::Type> types;
  for (const ir::ValueId id : ir::ids_of(recorder, like)) {
    const ir::TensorType& type = recorder.program().tensor(id);
    types.emplace_back(rows == Rows::kept ? type : type.item());
  }
  region = recorder.record_region(types, [&](const ir::ValueIds& arguments) {
    return body ? ir::ids_of(recorder, body(ir::values_of(recorder, arguments))) : arguments;
  });
  return ir::values_of(recorder, region.yielded);
}

/// Appends the outputs' values to `yielded`, and returns the attribute that describes them.
std::vector<std::string> yield_outputs(const std::vector<Output>& outputs, Values& yielded) {
  std::vector<std::string> kinds;
  for (const Output& output : outputs) {
    yielded.push_back(output.value);
    kinds.emplace_back(output.fold ? name_of(*output.fold) : ir::kept_output);
  }
  return kinds;
}

Values record_loop(OpKind kind, const Operand& bound, const Values& initial,
                   const std::vector<LoopBody>& regions) {
  Recorder& recorder = ir::recorder_of(initial);
  Values operands{ir::materialize(recorder, bound, DType::int64)};
  operands.insert(operands.end(), initial.begin(), initial.end());
  ir::Op op{.kind = kind};
  for (const LoopBody& body : regions) {
    trace(recorder, op.regions.emplace_back(), initial, body, Rows::kept);
  }
  return record(recorder, std::move(op), operands, bound.line);
}

/// `op` has the attributes of a scan, if it is one. Its edge function then takes a state that has
/// the types of the items of `initial`.
ApplyResults record_apply(ir::Op op, const Relation& relation, const Values& initial,
                          const EdgeFunction& edge, const Reducer& reducer,
                          const NodeFunction& node, SourceLine line) {
  Recorder& recorder = relation.value.recorder();
  op.regions.resize(static_cast<std::size_t>(ApplyRegion::node) + 1);
  const auto trace_region = [&](ApplyRegion which, const Values& like, const LoopBody& body) {
    return trace(recorder, op.regions[static_cast<std::size_t>(which)], like, body, Rows::dropped);
  };
  auto& attributes = op.attributes.entries;
  attributes["order"] = std::string(ir::name_of(reducer.order));
  if (reducer.prunes) {
    attributes["prunes"] = *reducer.prunes;
  }

  EdgeResults sent;
  trace_region(ApplyRegion::edge, initial, [&](const Values& so_far) {
    sent = edge(so_far);
    Values yielded = sent.messages;
    attributes["edge_outputs"] = yield_outputs(sent.outputs, yielded);
    return yielded;
  });
  const Values state = trace_region(ApplyRegion::lift, sent.messages, reducer.lift);
  trace_region(ApplyRegion::identity, {}, [&](const Values&) { return reducer.identity(state); });
  const auto trace_pair = [&](ApplyRegion which, const auto& function) {
    trace_region(which, ir::joined(state, state), [&](const Values& both) {
      const auto middle = both.begin() + std::ssize(state);
      return function({both.begin(), middle}, {middle, both.end()});
    });
  };
  trace_pair(ApplyRegion::combine, reducer.combine);
  if (reducer.share) {
    trace_pair(ApplyRegion::share, reducer.share);
  }
  const Values reduced = trace_region(ApplyRegion::finalize, state, reducer.finalize);
  trace_region(ApplyRegion::node, reduced, [&](const Values& arguments) {
    Values yielded = node ? Values() : arguments;
    attributes["row_outputs"] =
        node ? yield_outputs(node(arguments), yielded)
             : std::vector<std::string>(arguments.size(), std::string(ir::kept_output));
    return yielded;
  });

  const Values results = record(recorder, std::move(op), {relation.value}, line);
  const auto first_of_rows = results.begin() + std::ssize(sent.outputs);
  return {{first_of_rows, results.end()}, {results.begin(), first_of_rows}};
}

} // namespace

Value at_source(Value field, SourceLine line) {
  return record(OpKind::at_source, {field}, {}, line);
}

Value at_destination(Value field, SourceLine line) {
  return record(OpKind::at_row, {field}, {}, line);
}

Value at_edge(Value field, SourceLine line) {
  return record(OpKind::at_edge, {field}, {}, line);
}

Value apply(const Relation& relation, const std::function<Value()>& message, const Reducer& reducer,
            SourceLine line) {
  const Values results =
      apply(relation, [&] { return EdgeResults{{message()}}; }, reducer, {}, line).of_rows;
  if (results.size() != 1) {
    reject("{}:{}: the reducer has {} results, which needs the general form of apply",
           line.file_name(), line.line(), results.size());
  }
  return results.front();
}

ApplyResults apply(const Relation& relation, const std::function<EdgeResults()>& edge,
                   const Reducer& reducer, const NodeFunction& node, SourceLine line) {
  if (!edge || !reducer.identity || !reducer.combine) {
    reject("{}:{}: an apply needs an edge function, and a reducer with identity and combine",
           line.file_name(), line.line());
  }
  return record_apply(
      {.kind = OpKind::apply}, relation, {}, [&](const Values&) { return edge(); }, reducer, node,
      line);
}

ApplyResults scan(const Relation& relation, const Values& initial, const EdgeFunction& step,
                  Direction direction, SourceLine line) {
  Reducer latest;
  latest.identity = [&](const Values&) {
    Values state;
    for (const Value& field : initial) {
      state.push_back(at_destination(field, line));
    }
    return state;
  };
  latest.combine = [](const Values&, const Values& right) { return right; };
  return record_apply(
      {.kind = OpKind::apply, .attributes = {{{"scan", std::string(ir::name_of(direction))}}}},
      relation, initial, step, latest, {}, line);
}

Relation transpose(const Relation& relation, SourceLine line) {
  // A relation that is the transpose of another gives that one back, with the layouts that it has.
  Recorder& recorder = relation.value.recorder();
  for (const ir::Op& op : recorder.program().body.ops) {
    if (op.kind == OpKind::transpose && op.results[0] == relation.value.id()) {
      return ir::relation_of(Value(recorder, op.operands[0]));
    }
  }
  return ir::relation_of(record(OpKind::transpose, {relation.value}, {}, line));
}

Value in_degree(const Relation& relation, SourceLine line) {
  return record(OpKind::in_degree, {relation.value}, {}, line);
}

Value out_degree(const Relation& relation, SourceLine line) {
  return record(OpKind::out_degree, {relation.value}, {}, line);
}

Value least_in_component(const Relation& relation, Value labels, SourceLine line) {
  return record(OpKind::least_in_component, {relation.value, labels}, {}, line);
}

void require(Value condition, ErrorKind kind, const std::string& message, const Values& numbers,
             SourceLine line) {
  Values operands{condition};
  for (const Value& number : numbers) {
    operands.push_back(cast(number, DType::float64, line));
  }
  const ir::Attributes attributes{
      {{"message", message}, {"error", kind == ErrorKind::input ? "input" : "failure"}}};
  record(condition.recorder(), {.kind = OpKind::require, .attributes = attributes}, operands, line);
}

Values ir::reverse_loop(Value count, const Values& initial, const Values& carried,
                        const LoopBody& body, const LoopBody& step_back) {
  Recorder& recorder = count.recorder();
  Op op{.kind = OpKind::reverse, .regions = std::vector<Region>(2)};
  trace(recorder, op.regions[0], initial, body, Rows::kept);
  trace(recorder, op.regions[1], joined(initial, carried), step_back, Rows::kept);
  return record(recorder, std::move(op), joined({count}, joined(initial, carried)), {});
}

Values repeat(const Operand& count, const Values& initial, const LoopBody& body) {
  return record_loop(OpKind::repeat, count, initial, {body});
}

WhileResults while_loop(const Operand& limit, const Values& initial,
                        const std::function<Value(const Values&)>& condition,
                        const LoopBody& body) {
  const Values results =
      record_loop(OpKind::while_loop, limit, initial,
                  {[&](const Values& state) { return Values{condition(state)}; }, body});
  return {{results.begin(), results.end() - 1}, results.back()};
}

WhileResults settle(const Relation& relation, Value start, const std::function<Value(Value)>& offer,
                    SourceLine line) {
  const auto step = [&](const Values& state) {
    const auto edge = [&](const Values&) {
      return EdgeResults{{offer(at_source(state[0], line))}};
    };
    const ir::Op marked{.kind = OpKind::apply, .attributes = {{{"settles", std::int64_t{1}}}}};
    const Value next = minimum(
        state[0], record_apply(marked, relation, {}, edge, reducers::min(), {}, line).of_rows[0]);
    return Values{next, all_reduce(reduce_rows(cast(next < state[0], DType::int64)))};
  };
  WhileResults last = while_loop(
      std::numeric_limits<std::int64_t>::max(),
      {start, ir::materialize(start.recorder(), 1, DType::int64)},
      [](const Values& state) { return state[1] > 0; }, step);
  last.state.pop_back();
  return last;
}

} // namespace tiga
