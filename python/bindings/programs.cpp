// The classes Recorder and Program. Python knows a value by its id.

#include <pybind11/functional.h>

#include "base/fail.hpp"
#include "ir/replay.hpp"
#include "ir/text.hpp"
#include "python/bindings/bindings.hpp"
#include "tiga/job_file.hpp"
#include "tiga/programs.hpp"

namespace tiga::python {
namespace {

using ir::Recorder;
using ir::ValueId;
using ir::ValueIds;

using Line = std::pair<std::string, std::int64_t>;
using Body = std::function<ValueIds(const ValueIds&)>;

/// The name of one of the library's reducers, or identity, lift, combine and finalize.
using ReducerGiven = std::variant<std::string, std::array<Body, 4>>;

Values checked(Recorder& recorder, const ValueIds& ids) {
  for (const ValueId id : ids) {
    if (id < 0 || id >= std::ssize(recorder.program().types)) {
      reject("the program has no value {}", id);
    }
  }
  return ir::values_of(recorder, ids);
}

Value checked(Recorder& recorder, ValueId id) {
  return checked(recorder, ValueIds{id})[0];
}

/// Records what `body` records as one operation of the user's.
ValueIds at_line(Recorder& recorder, const Line& line, FunctionRef<Values()> body) {
  const ir::Op origin = recorder.new_origin({line.first, line.second});
  const Recorder::Attribution made_for(recorder, origin);
  return ir::ids_of(recorder, body());
}

LoopBody on_values(Recorder& recorder, const Body& body) {
  return [&recorder, body](const Values& arguments) {
    return checked(recorder, body(ir::ids_of(recorder, arguments)));
  };
}

Reducer to_reducer(Recorder& recorder, const ReducerGiven& given) {
  if (const auto* name = std::get_if<std::string>(&given)) {
    const std::map<std::string, Reducer (*)()> known{
        {"sum", reducers::sum},      {"mean", reducers::mean},
        {"prod", reducers::product}, {"min", reducers::min},
        {"max", reducers::max},      {"online_softmax", reducers::online_softmax}};
    return known.at(*name)();
  }
  const auto& [identity, lift, combine, finalize] = std::get<1>(given);
  Reducer reducer;
  reducer.identity = on_values(recorder, identity);
  reducer.lift = on_values(recorder, lift);
  reducer.combine = [both = on_values(recorder, combine)](const Values& left, const Values& right) {
    return both(ir::joined(left, right));
  };
  reducer.finalize = on_values(recorder, finalize);
  return reducer;
}

ValueId record(Recorder& recorder, const std::string& name, const ValueIds& operands,
               const std::map<std::string, ir::Attribute, std::less<>>& attributes,
               const Line& line) {
  std::optional<ir::Op> op = ir::op_named(name);
  if (!op) {
    reject("the operation {} is unknown", excerpt(name));
  }
  op->attributes = {attributes};
  return at_line(recorder, line,
                 [&] { return ir::record(recorder, *op, checked(recorder, operands), {}); })
      .at(0);
}

ValueIds record_apply(Recorder& recorder, ValueId relation, const Body& edge,
                      const ReducerGiven& given, const std::string& order,
                      std::optional<double> prunes, const Line& line) {
  Reducer reducer = to_reducer(recorder, given);
  reducer.order = ir::Attributes{{{"order", order}}}.order();
  reducer.prunes = prunes;
  const auto send = [&] { return EdgeResults{checked(recorder, edge({}))}; };
  return at_line(recorder, line, [&] {
    return apply(ir::relation_of(checked(recorder, relation)), send, reducer).of_rows;
  });
}

/// The sum of an edge field along each row, up to and including each edge.
ValueId running_sum(Recorder& recorder, ValueId relation, ValueId field, bool backward,
                    const Line& line) {
  const Relation graph = ir::relation_of(checked(recorder, relation));
  const Value terms = checked(recorder, field);
  const auto step = [&](const Values& state) {
    const Value sum = state[0] + at_edge(terms);
    return EdgeResults{{sum}, {{sum}}};
  };
  return at_line(recorder, line, [&] {
    return scan(graph, {spread(full_like(terms, 0), graph.destinations)}, step,
                backward ? Direction::backward : Direction::forward)
        .of_edges;
  })[0];
}

/// Without a condition it runs `bound` times.
ValueIds record_loop(Recorder& recorder, ValueId bound, const ValueIds& initial,
                     const std::optional<Body>& condition, const Body& body, const Line& line) {
  return at_line(recorder, line, [&] {
    const Value limit = checked(recorder, bound);
    const Values start = checked(recorder, initial);
    if (!condition) {
      return repeat(limit, start, on_values(recorder, body));
    }
    const auto holds = [&](const Values& state) {
      return on_values(recorder, *condition)(state).at(0);
    };
    return while_loop(limit, start, holds, on_values(recorder, body)).state;
  });
}

std::vector<std::pair<std::string, std::array<std::string, 3>>>
relations_of(const Program& program) {
  const ir::Program& code = program.code();
  std::vector<std::pair<std::string, std::array<std::string, 3>>> relations;
  for (std::size_t index = 0; index < code.input_names.size(); ++index) {
    if (const auto* type = std::get_if<ir::RelationType>(&code.types[code.body.arguments[index]])) {
      relations.push_back(
          {code.input_names[index], {type->sources, type->destinations, type->edges}});
    }
  }
  return relations;
}

Program built_in(const std::string& name, const std::string& dtype_name, bool weighted,
                 bool option) {
  const DType dtype = to_dtype(dtype_name);
  if (name == "pagerank") {
    return programs::pagerank({dtype, option});
  }
  if (name == "cg") {
    return programs::cg({dtype, weighted, option});
  }
  if (name == "sssp") {
    return programs::sssp(dtype, weighted);
  }
  return name == "bfs" ? programs::bfs() : programs::wcc();
}

void write_job(const std::string& path, const Program& program, const py::dict& parameters,
               const py::dict& constants, const std::map<std::string, std::int64_t>& extents) {
  const auto tensors = [](const py::dict& values) {
    Tensors all;
    for (const auto& [name, value] : values) {
      all[name.cast<std::string>()] = to_strided(value).tensor();
    }
    return all;
  };
  JobFile{program, tensors(parameters), tensors(constants), extents}.write(path);
}

/// A tensor input or output: its name, dtype, item shape and space, and whether anything uses it.
using Port = std::tuple<std::string, std::string_view, Shape, std::string, bool>;

std::vector<Port> ports(const ir::Program& code, const ValueIds& values,
                        const std::vector<std::string>& names) {
  const std::vector<int> uses = ir::count_uses(code);
  std::vector<Port> found;
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (const auto* type = std::get_if<ir::TensorType>(&code.types[values[index]])) {
      found.emplace_back(names[index], name_of(type->dtype), type->shape, type->space,
                         uses[values[index]] > 0);
    }
  }
  return found;
}

/// An input that the program does not use may be None.
ValueIds inline_program(Recorder& recorder, const Program& program,
                        const std::vector<std::optional<ValueId>>& inputs,
                        const std::map<std::string, std::string>& spaces) {
  Values arguments;
  for (const std::optional<ValueId>& input : inputs) {
    arguments.push_back(input ? checked(recorder, *input) : Value());
  }
  return ir::ids_of(
      recorder, ir::Replay(program.code(), recorder, spaces).run(program.code().body, arguments));
}

std::string reducer_text(const Program& program, const std::string& name) {
  const std::vector<ir::Op>& ops = program.code().body.ops;
  const auto apply = std::ranges::find(ops, ir::OpKind::apply, &ir::Op::kind);
  return apply == ops.end() ? "" : ir::print_reducer(program.code(), *apply, name);
}

} // namespace

void bind_programs(py::module_& module) {
  module.def("write_job", write_job);
  bind_class<Program>(module, "Program")
      .def_static("parse", &Program::parse)
      .def_static("built_in", built_in)
      .def("relations", relations_of)
      .def("text", &Program::text)
      .def("text_without_lines",
           [](const Program& program) { return ir::print(program.code(), ir::Locations::hidden); })
      .def("reducer_text", reducer_text)
      .def("inputs",
           [](const Program& program) {
             return ports(program.code(), program.code().body.arguments,
                          program.code().input_names);
           })
      .def("outputs",
           [](const Program& program) {
             return ports(program.code(), program.code().body.yielded, program.code().output_names);
           })
      .def("differentiate", [](const Program& program, const std::vector<std::string>& wrt) {
        const auto [forward, backward, joint] = differentiate(program, wrt);
        return std::tuple(forward, backward, joint);
      });

  bind_class<Recorder>(module, "Recorder")
      .def_static("start", [] { return Recorder(); })
      .def("input",
           [](Recorder& recorder, const std::string& name, const std::string& dtype,
              const Shape& shape, const std::string& space) {
             return recorder.add_input(name, ir::TensorType{to_dtype(dtype), shape, space});
           })
      .def("relation",
           [](Recorder& recorder, const std::string& name,
              const std::array<std::string, 3>& spaces) {
             return recorder.add_input(name, ir::RelationType{spaces[0], spaces[1], spaces[2]});
           })
      .def("type",
           [](Recorder& recorder, ValueId value) {
             const ir::TensorType type = ir::type_of(checked(recorder, value));
             return std::pair(name_of(type.dtype), type.space);
           })
      .def("record", record)
      .def("apply", record_apply)
      .def("loop", record_loop)
      .def("running_sum", running_sum)
      .def("inline", inline_program)
      .def("finish", [](Recorder& recorder, const std::vector<std::string>& names,
                        const ValueIds& outputs) {
        return Program(recorder.finish(names, ir::ids_of(recorder, checked(recorder, outputs))));
      });
}

} // namespace tiga::python
