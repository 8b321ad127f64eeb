#include "ir/scalar_ops.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#include "ir/recording.hpp"

namespace tiga::ir {
namespace {

using Is = ScalarOp;
using enum TypeRule;

Value sloped(const Pull& at, Value slope) {
  return elementwise(Is::chain, {at.cotangent, slope});
}

Value unchanged(const Pull& at) {
  return at.cotangent;
}

/// A tie gives each operand half.
Value of_extreme(const Pull& at) {
  return where(equal(at.x, at.y), at.cotangent * 0.5,
               where(equal(at.to_y ? at.y : at.x, at.result), at.cotangent, 0));
}

Value of_pow(const Pull& at) {
  return sloped(at, at.to_y ? where(equal(at.x, 0), 0, at.result * log(at.x))
                            : where(equal(at.y, 0), 0, at.y * pow(at.x, at.y - 1)));
}

Value of_chain(const Pull& at) {
  return at.to_y ? elementwise(Is::chain, {at.x, at.cotangent}) : sloped(at, at.y);
}

constexpr auto table = std::to_array<ScalarOpInfo>({
    {Is::add, "gf_tensor.add", 2, numeric, unchanged},
    {Is::subtract, "gf_tensor.subtract", 2, numeric,
     [](const Pull& at) { return at.to_y ? -at.cotangent : at.cotangent; }},
    {Is::multiply, "gf_tensor.multiply", 2, numeric,
     [](const Pull& at) { return sloped(at, at.to_y ? at.x : at.y); }},
    {Is::divide, "gf_tensor.divide", 2, numeric,
     [](const Pull& at) { return sloped(at, at.to_y ? -at.result / at.y : 1 / at.y); }},
    {Is::negate, "gf_tensor.negate", 1, numeric, [](const Pull& at) { return -at.cotangent; }},
    {Is::abs, "gf_tensor.abs", 1, numeric,
     [](const Pull& at) {
       return where(at.x > 0, at.cotangent, where(at.x < 0, -at.cotangent, 0));
     }},
    {Is::minimum, "gf_tensor.minimum", 2, numeric, of_extreme},
    {Is::maximum, "gf_tensor.maximum", 2, numeric, of_extreme},
    {Is::sqrt, "gf_tensor.sqrt", 1, floating,
     [](const Pull& at) { return sloped(at, 0.5 / at.result); }},
    {Is::floor, "gf_tensor.floor", 1, floating},
    {Is::round, "gf_tensor.round", 1, floating},
    {Is::exp, "gf_tensor.exp", 1, floating, [](const Pull& at) { return sloped(at, at.result); }},
    {Is::expm1, "gf_tensor.expm1", 1, floating,
     [](const Pull& at) { return sloped(at, at.result + 1); }},
    {Is::log, "gf_tensor.log", 1, floating, [](const Pull& at) { return sloped(at, 1 / at.x); }},
    {Is::log1p, "gf_tensor.log1p", 1, floating,
     [](const Pull& at) { return sloped(at, 1 / (1 + at.x)); }},
    {Is::sin, "gf_tensor.sin", 1, floating, [](const Pull& at) { return sloped(at, cos(at.x)); }},
    {Is::cos, "gf_tensor.cos", 1, floating, [](const Pull& at) { return sloped(at, -sin(at.x)); }},
    {Is::tan, "gf_tensor.tan", 1, floating,
     [](const Pull& at) { return sloped(at, 1 + (at.result * at.result)); }},
    {Is::asin, "gf_tensor.asin", 1, floating,
     [](const Pull& at) { return sloped(at, 1 / sqrt(1 - (at.x * at.x))); }},
    {Is::acos, "gf_tensor.acos", 1, floating,
     [](const Pull& at) { return sloped(at, -1 / sqrt(1 - (at.x * at.x))); }},
    {Is::atan, "gf_tensor.atan", 1, floating,
     [](const Pull& at) { return sloped(at, 1 / (1 + (at.x * at.x))); }},
    {Is::atan2, "gf_tensor.atan2", 2, floating,
     [](const Pull& at) {
       const Value square = (at.x * at.x) + (at.y * at.y);
       return sloped(at, where(equal(square, 0), 0, (at.to_y ? -at.x : at.y) / square));
     }},
    {Is::sinh, "gf_tensor.sinh", 1, floating,
     [](const Pull& at) { return sloped(at, cosh(at.x)); }},
    {Is::cosh, "gf_tensor.cosh", 1, floating,
     [](const Pull& at) { return sloped(at, sinh(at.x)); }},
    {Is::tanh, "gf_tensor.tanh", 1, floating,
     [](const Pull& at) { return sloped(at, 1 - (at.result * at.result)); }},
    {Is::erf, "gf_tensor.erf", 1, floating,
     [](const Pull& at) { return sloped(at, 2 * std::numbers::inv_sqrtpi * exp(-(at.x * at.x))); }},
    {Is::pow, "gf_tensor.pow", 2, floating, of_pow},
    {Is::chain, "gf_tensor.chain", 2, floating, of_chain},
    {Is::stop_gradient, "gf_tensor.stop_gradient", 1, floating},
    {Is::checkpoint, "gf_tensor.checkpoint", 1, floating, unchanged},
    {Is::less, "gf_tensor.less", 2, comparison},
    {Is::less_equal, "gf_tensor.less_equal", 2, comparison},
    {Is::equal, "gf_tensor.equal", 2, comparison},
    {Is::logical_and, "gf_tensor.and", 2, logical},
    {Is::logical_or, "gf_tensor.or", 2, logical},
    {Is::logical_not, "gf_tensor.not", 1, logical},
    {Is::where, "gf_tensor.where", 3, choice,
     [](const Pull&
            at) { return at.to_y ? where(at.x, 0, at.cotangent) : where(at.x, at.cotangent, 0); }},
});

static_assert(table.size() == static_cast<std::size_t>(Is::where) + 1 &&
                  std::ranges::is_sorted(table, {}, &ScalarOpInfo::op),
              "the table has a row for each operation, in order");

} // namespace

const ScalarOpInfo& info_of(ScalarOp op) {
  return table.at(static_cast<std::size_t>(op));
}

std::string_view short_name_of(ScalarOp op) {
  const std::string_view name = info_of(op).name;
  return name.substr(name.find('.') + 1);
}

std::optional<ScalarOp> scalar_op_named(std::string_view name) {
  const auto* found = std::ranges::find(table, name, &ScalarOpInfo::name);
  return found == table.end() ? std::nullopt : std::optional(found->op);
}

Value elementwise(ScalarOp op, const std::vector<Operand>& operands) {
  Values given;
  for (const Operand& operand : operands) {
    if (const auto* value = std::get_if<Value>(&operand.content)) {
      given.push_back(*value);
    }
  }
  Recorder& recorder = recorder_of(given);
  Values values;
  for (const Operand& operand : operands) {
    const bool is_condition = op == ScalarOp::where && values.empty();
    values.push_back(
        materialize(recorder, operand, is_condition ? DType::boolean : given.back().dtype()));
  }
  return record(recorder, {.kind = OpKind::scalar, .scalar = op}, values, operands.front().line)
      .front();
}

} // namespace tiga::ir
