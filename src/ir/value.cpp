#include "tiga/value.hpp"

#include "base/fail.hpp"
#include "ir/recording.hpp"

namespace tiga {
namespace {

using ir::elementwise;
using ir::OpKind;
using ir::record;
using ir::ScalarOp;

std::string spelled(Fold fold) {
  return std::string(name_of(fold));
}

} // namespace

ir::Recorder& Value::recorder() const {
  if (recorder_ == nullptr) {
    reject("a Value was used before anything was assigned to it");
  }
  return *recorder_;
}

DType Value::dtype() const {
  return recorder().program().tensor(id_).dtype;
}

Shape Value::shape() const {
  return recorder().program().tensor(id_).shape;
}

Value operator+(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::add, {left, right});
}

Value operator-(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::subtract, {left, right});
}

Value operator*(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::multiply, {left, right});
}

Value operator/(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::divide, {left, right});
}

Value operator-(const Operand& value) {
  return elementwise(ScalarOp::negate, {value});
}

Value abs(const Operand& value) {
  return elementwise(ScalarOp::abs, {value});
}

Value minimum(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::minimum, {left, right});
}

Value maximum(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::maximum, {left, right});
}

Value sqrt(const Operand& value) {
  return elementwise(ScalarOp::sqrt, {value});
}

Value floor(const Operand& value) {
  return elementwise(ScalarOp::floor, {value});
}

Value exp(const Operand& value) {
  return elementwise(ScalarOp::exp, {value});
}

Value log(const Operand& value) {
  return elementwise(ScalarOp::log, {value});
}

Value sin(const Operand& value) {
  return elementwise(ScalarOp::sin, {value});
}

Value cos(const Operand& value) {
  return elementwise(ScalarOp::cos, {value});
}

Value tanh(const Operand& value) {
  return elementwise(ScalarOp::tanh, {value});
}

Value round(const Operand& value) {
  return elementwise(ScalarOp::round, {value});
}

Value expm1(const Operand& value) {
  return elementwise(ScalarOp::expm1, {value});
}

Value log1p(const Operand& value) {
  return elementwise(ScalarOp::log1p, {value});
}

Value tan(const Operand& value) {
  return elementwise(ScalarOp::tan, {value});
}

Value asin(const Operand& value) {
  return elementwise(ScalarOp::asin, {value});
}

Value acos(const Operand& value) {
  return elementwise(ScalarOp::acos, {value});
}

Value atan(const Operand& value) {
  return elementwise(ScalarOp::atan, {value});
}

Value sinh(const Operand& value) {
  return elementwise(ScalarOp::sinh, {value});
}

Value cosh(const Operand& value) {
  return elementwise(ScalarOp::cosh, {value});
}

Value erf(const Operand& value) {
  return elementwise(ScalarOp::erf, {value});
}

Value stop_gradient(const Operand& value) {
  return elementwise(ScalarOp::stop_gradient, {value});
}

Value atan2(const Operand& y, const Operand& x) {
  return elementwise(ScalarOp::atan2, {y, x});
}

Value pow(const Operand& base, const Operand& exponent) {
  return elementwise(ScalarOp::pow, {base, exponent});
}

Value operator<(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::less, {left, right});
}

Value operator<=(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::less_equal, {left, right});
}

Value operator>(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::less, {right, left});
}

Value operator>=(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::less_equal, {right, left});
}

Value equal(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::equal, {left, right});
}

Value operator&(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::logical_and, {left, right});
}

Value operator|(const Operand& left, const Operand& right) {
  return elementwise(ScalarOp::logical_or, {left, right});
}

Value operator!(const Operand& value) {
  return elementwise(ScalarOp::logical_not, {value});
}

Value where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  if (!std::holds_alternative<Value>(if_true.content) &&
      !std::holds_alternative<Value>(if_false.content)) {
    reject("{}:{}: one choice of where must be a value, to give the dtype",
           condition.line.file_name(), condition.line.line());
  }
  return elementwise(ScalarOp::where, {condition, if_true, if_false});
}

Value cast(Value value, DType dtype, SourceLine line) {
  if (value.dtype() == dtype) {
    return value;
  }
  return record(OpKind::cast, {value}, {{{"dtype", std::string(name_of(dtype))}}}, line);
}

Value full_like(Value like, const Operand& number) {
  const Value one = ir::materialize(like.recorder(), number, ir::computing_dtype(like.dtype()));
  return broadcast(cast(one, like.dtype(), number.line), like.shape(), number.line);
}

Value broadcast(Value value, const Shape& shape, SourceLine line) {
  if (value.shape() == shape) {
    return value;
  }
  return record(OpKind::broadcast, {value}, {{{"shape", shape}}}, line);
}

Value reshape(Value value, const Shape& shape, SourceLine line) {
  return record(OpKind::reshape, {value}, {{{"shape", shape}}}, line);
}

Value permute(Value value, const Shape& axes, SourceLine line) {
  return record(OpKind::permute, {value}, {{{"axes", axes}}}, line);
}

Value slice(Value value, int axis, std::int64_t begin, std::int64_t end, SourceLine line) {
  return record(OpKind::slice, {value}, {{{"axis", axis}, {"begin", begin}, {"end", end}}}, line);
}

Value concat(const Values& values, int axis, SourceLine line) {
  return record(OpKind::concat, values, {{{"axis", axis}}}, line);
}

Value reduce(Value value, int axis, Fold fold, SourceLine line) {
  return record(OpKind::reduce, {value}, {{{"axis", axis}, {"fold", spelled(fold)}}}, line);
}

Value spread(Value item, const Space& space, SourceLine line) {
  return record(OpKind::spread, {item}, {{{"space", space.name}}}, line);
}

Value reduce_rows(Value value, Fold fold, SourceLine line) {
  return record(OpKind::reduce_rows, {value}, {{{"fold", spelled(fold)}}}, line);
}

Value all_reduce(Value item, Fold fold, SourceLine line) {
  return all_reduce(Values{item}, fold, line).front();
}

Values all_reduce(const Values& items, Fold fold, SourceLine line) {
  return record(ir::recorder_of(items),
                {.kind = OpKind::all_reduce, .attributes = {{{"fold", spelled(fold)}}}}, items,
                line);
}

} // namespace tiga
