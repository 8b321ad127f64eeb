#include "api/recording.hpp"

#include <cmath>

#include "base/fail.hpp"

namespace tiga::api {

ir::ValueIds ids_of(const ir::Recorder& recorder, const Values& values) {
  ir::ValueIds ids;
  for (const Value& value : values) {
    if (&value.recorder() != &recorder) {
      reject("values of two builders cannot be mixed");
    }
    ids.push_back(value.id());
  }
  return ids;
}

Values values_of(ir::Recorder& recorder, const ir::ValueIds& ids) {
  Values values;
  for (const ir::ValueId id : ids) {
    values.emplace_back(recorder, id);
  }
  return values;
}

ir::Recorder& recorder_of(const Values& values) {
  if (values.empty()) {
    reject("an operation needs at least one value of a program");
  }
  return values.front().recorder();
}

Values record(ir::Recorder& recorder, ir::Op op, const Values& operands, SourceLine line) {
  op.operands = ids_of(recorder, operands);
  op.location = {line.file_name(), line.line()};
  return values_of(recorder, recorder.record(std::move(op)));
}

Value record(ir::OpKind kind, const Values& operands, ir::Attributes attributes, SourceLine line) {
  return record(recorder_of(operands), {.kind = kind, .attributes = std::move(attributes)},
                operands, line)
      .front();
}

Value materialize(ir::Recorder& recorder, const Operand& operand, DType dtype) {
  if (const auto* value = std::get_if<Value>(&operand.content)) {
    return *value;
  }
  ir::Attribute number;
  if (const auto* integer = std::get_if<std::int64_t>(&operand.content)) {
    number = is_floating(dtype) ? ir::Attribute(static_cast<double>(*integer)) : *integer;
  } else if (const double real = std::get<double>(operand.content); is_floating(dtype)) {
    number = real;
  } else if (real == std::trunc(real) && std::abs(real) < 0x1p63) {
    number = static_cast<std::int64_t>(real);
  } else {
    reject("{}:{}: {} is not a value of {}", operand.line.file_name(), operand.line.line(), real,
           name_of(dtype));
  }
  const ir::Attributes attributes{{{"dtype", std::string(name_of(dtype))}, {"value", number}}};
  return record(recorder, {.kind = ir::OpKind::constant, .attributes = attributes}, {},
                operand.line)
      .front();
}

} // namespace tiga::api
