#include "tiga/builder.hpp"

#include "api/recording.hpp"
#include "base/fail.hpp"

namespace tiga {
namespace {

using api::record;
using ir::OpKind;
using ir::Recorder;

/// Records `body` as a region whose arguments have the types of `like`, and returns what it gave.
/// An empty `body` passes its arguments on.
Values trace(Recorder& recorder, ir::Region& region, const Values& like,
             const std::function<Values(const Values&)>& body) {
  std::vector<ir::Type> types;
  for (const ir::ValueId id : api::ids_of(recorder, like)) {
    types.push_back(recorder.program().types[id]);
  }
  region = recorder.record_region(types, [&](const ir::ValueIds& arguments) {
    return body ? api::ids_of(recorder, body(api::values_of(recorder, arguments))) : arguments;
  });
  return api::values_of(recorder, region.yielded);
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

Relation declare(Recorder& recorder, const std::string& name, const ir::RelationType& type) {
  return {Value(recorder, recorder.add_input(name, type)),
          {type.sources},
          {type.destinations},
          {type.edges}};
}

Values record_loop(OpKind kind, const Operand& bound, const Values& initial,
                   const std::vector<LoopBody>& regions) {
  Recorder& recorder = api::recorder_of(initial);
  Values operands{api::materialize(recorder, bound, DType::int64)};
  operands.insert(operands.end(), initial.begin(), initial.end());
  ir::Op op{.kind = kind};
  for (const LoopBody& body : regions) {
    trace(recorder, op.regions.emplace_back(), initial, body);
  }
  return record(recorder, std::move(op), operands, bound.line);
}

} // namespace

Builder::Builder() : recorder_(std::make_unique<Recorder>()) {}
Builder::~Builder() = default;

Relation Builder::relation(const std::string& name) {
  return declare(*recorder_, name, {name + ".nodes", name + ".nodes", name + ".edges"});
}

Relation Builder::bipartite_relation(const std::string& name) {
  return declare(*recorder_, name, {name + ".sources", name + ".destinations", name + ".edges"});
}

Value Builder::input(const std::string& name, DType dtype, const Shape& shape) {
  return input(name, Space(), dtype, shape);
}

Value Builder::input(const std::string& name, const Space& space, DType dtype, const Shape& shape) {
  return {*recorder_, recorder_->add_input(name, ir::TensorType{dtype, shape, space.name})};
}

Value Builder::constant(const Operand& number, DType dtype) {
  return api::materialize(*recorder_, number, dtype);
}

Program Builder::finish(const std::vector<std::pair<std::string, Value>>& outputs) {
  std::vector<std::string> names;
  Values values;
  for (const auto& [name, value] : outputs) {
    names.push_back(name);
    values.push_back(value);
  }
  return Program(recorder_->finish(std::move(names), api::ids_of(*recorder_, values)));
}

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
                   const Reducer& reducer,
                   const std::function<std::vector<Output>(const Values&)>& node, SourceLine line) {
  if (!edge || !reducer.identity || !reducer.combine) {
    reject("{}:{}: an apply needs an edge function, and a reducer with identity and combine",
           line.file_name(), line.line());
  }
  Recorder& recorder = relation.value.recorder();
  ir::Op op{.kind = OpKind::apply};
  op.regions.resize(static_cast<std::size_t>(ir::ApplyRegion::node) + 1);
  const auto region = [&](ir::ApplyRegion which) -> ir::Region& {
    return op.regions[static_cast<std::size_t>(which)];
  };
  auto& attributes = op.attributes.entries;
  attributes["order"] = std::string(ir::name_of(reducer.order));

  EdgeResults sent;
  trace(recorder, region(ir::ApplyRegion::edge), {}, [&](const Values&) {
    sent = edge();
    Values yielded = sent.messages;
    attributes["edge_outputs"] = yield_outputs(sent.outputs, yielded);
    return yielded;
  });
  const Values state = trace(recorder, region(ir::ApplyRegion::lift), sent.messages, reducer.lift);
  trace(recorder, region(ir::ApplyRegion::identity), {},
        [&](const Values&) { return reducer.identity(state); });
  Values two_states = state;
  two_states.insert(two_states.end(), state.begin(), state.end());
  trace(recorder, region(ir::ApplyRegion::combine), two_states, [&](const Values& both) {
    const auto middle = both.begin() + std::ssize(state);
    return reducer.combine({both.begin(), middle}, {middle, both.end()});
  });
  const Values reduced =
      trace(recorder, region(ir::ApplyRegion::finalize), state, reducer.finalize);
  trace(recorder, region(ir::ApplyRegion::node), reduced, [&](const Values& arguments) {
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

Value in_degree(const Relation& relation, SourceLine line) {
  return record(OpKind::in_degree, {relation.value}, {}, line);
}

Value out_degree(const Relation& relation, SourceLine line) {
  return record(OpKind::out_degree, {relation.value}, {}, line);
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

} // namespace tiga
