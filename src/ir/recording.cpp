#include "ir/recording.hpp"

#include <cmath>

#include "base/fail.hpp"

namespace tiga::ir {

ValueIds ids_of(const Recorder& recorder, const Values& values) {
  ValueIds ids;
  for (const Value& value : values) {
    if (&value.recorder() != &recorder) {
      reject("values of two builders cannot be mixed");
    }
    ids.push_back(value.id());
  }
  return ids;
}

Values values_of(Recorder& recorder, const ValueIds& ids) {
  Values values;
  for (const ValueId id : ids) {
    values.emplace_back(recorder, id);
  }
  return values;
}

Recorder& recorder_of(const Values& values) {
  if (values.empty()) {
    reject("an operation needs at least one value of a program");
  }
  return values.front().recorder();
}

Values record(Recorder& recorder, Op op, const Values& operands, SourceLine line) {
  op.operands = ids_of(recorder, operands);
  op.location = {line.file_name(), line.line()};
  return values_of(recorder, recorder.record(std::move(op)));
}

Value record(OpKind kind, const Values& operands, Attributes attributes, SourceLine line) {
  return record(recorder_of(operands), {.kind = kind, .attributes = std::move(attributes)},
                operands, line)
      .front();
}

TensorType type_of(Value value) {
  return value.recorder().program().tensor(value.id());
}

Relation relation_of(Value relation) {
  const RelationType& type = relation.recorder().program().relation(relation.id());
  return {relation, {type.sources}, {type.destinations}, {type.edges}};
}

Value with_rows(Value value, const std::string& space) {
  return space.empty() || type_of(value).has_rows() ? value : spread(value, {space});
}

Value materialize(Recorder& recorder, const Operand& operand, DType dtype) {
  if (const auto* value = std::get_if<Value>(&operand.content)) {
    return *value;
  }
  Attribute number;
  if (const auto* integer = std::get_if<std::int64_t>(&operand.content)) {
    number = is_floating(dtype) ? Attribute(static_cast<double>(*integer)) : *integer;
  } else if (const double real = std::get<double>(operand.content); is_floating(dtype)) {
    number = real;
  } else if (real == std::trunc(real) && std::abs(real) < 0x1p63) {
    number = static_cast<std::int64_t>(real);
  } else {
    reject("{}:{}: {} is not a value of {}", operand.line.file_name(), operand.line.line(), real,
           name_of(dtype));
  }
  const Attributes attributes{{{"dtype", std::string(name_of(dtype))}, {"value", number}}};
  return record(recorder, {.kind = OpKind::constant, .attributes = attributes}, {}, operand.line)
      .front();
}

} // namespace tiga::ir
