#include "ir/replay.hpp"

#include "base/fail.hpp"

namespace tiga::ir {

Values Replay::operator[](const ValueIds& values) const {
  Values copies;
  for (const ValueId value : values) {
    copies.push_back(values_[value]);
  }
  return copies;
}

void Replay::bind(const ValueIds& values, const Values& copies) {
  if (copies.size() != values.size()) {
    reject("{} values were given where {} are needed", copies.size(), values.size());
  }
  for (std::size_t index = 0; index < values.size(); ++index) {
    values_[values[index]] = copies[index];
  }
}

std::string Replay::space_for(const std::string& space) const {
  const auto renamed = spaces_.find(space);
  return renamed == spaces_.end() ? space : renamed->second;
}

Type Replay::type_for(ValueId value) const {
  if (const auto* tensor = std::get_if<TensorType>(&from_.types[value])) {
    return TensorType{tensor->dtype, tensor->shape, space_for(tensor->space)};
  }
  const RelationType& relation = from_.relation(value);
  return RelationType{space_for(relation.sources), space_for(relation.destinations),
                      space_for(relation.edges)};
}

void Replay::copy_inputs() {
  for (std::size_t input = 0; input < from_.input_names.size(); ++input) {
    const ValueId value = from_.body.arguments[input];
    values_[value] = {to_, to_.add_input(from_.input_names[input], type_for(value))};
  }
}

void Replay::copy(const Op& op) {
  const Recorder::Attribution made_for(to_, op);
  Op copied{op.kind, op.scalar, ids_of(to_, (*this)[op.operands]), op.attributes};
  if (op.attributes.entries.contains("space")) {
    copied.attributes.entries["space"] = space_for(op.attributes.text("space"));
  }
  for (const Region& region : op.regions) {
    std::vector<Type> types;
    types.reserve(region.arguments.size());
    for (const ValueId argument : region.arguments) {
      types.push_back(type_for(argument));
    }
    copied.regions.push_back(to_.record_region(types, [&](const ValueIds& arguments) {
      return ids_of(to_, run(region, values_of(to_, arguments)));
    }));
  }
  bind(op.results, values_of(to_, to_.record(std::move(copied))));
}

Values Replay::run(const Region& region, const Values& arguments) {
  return run(region, arguments, [](Value field, Access how) { return read_field(field, how); });
}

Values Replay::run(const Region& region, const Values& arguments, FieldReader read) {
  bind(region.arguments, arguments);
  for (const Op& op : region.ops) {
    if (op.is_field_read()) {
      const Recorder::Attribution made_for(to_, op);
      values_[op.results[0]] = read(values_[op.operands[0]], access_of(op));
    } else {
      copy(op);
    }
  }
  return (*this)[region.yielded];
}

Value read_field(Value field, Access access) {
  if (access == Access::source) {
    return at_source(field);
  }
  return access == Access::row ? at_destination(field) : at_edge(field);
}

} // namespace tiga::ir
