#include "tiga/builder.hpp"

#include "ir/recording.hpp"

namespace tiga {
namespace {

using ir::Recorder;

Relation declare(Recorder& recorder, const std::string& name, const ir::RelationType& type) {
  return ir::relation_of(Value(recorder, recorder.add_input(name, type)));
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
  return ir::materialize(*recorder_, number, dtype);
}

Program Builder::finish(const std::vector<std::pair<std::string, Value>>& outputs) {
  std::vector<std::string> names;
  Values values;
  for (const auto& [name, value] : outputs) {
    names.push_back(name);
    values.push_back(value);
  }
  return Program(recorder_->finish(std::move(names), ir::ids_of(*recorder_, values)));
}

} // namespace tiga
