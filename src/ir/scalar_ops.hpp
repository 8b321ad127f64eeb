#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tiga/value.hpp"

namespace tiga::ir {

/// The operations that act on each element alone. An executor spells them in one switch.
enum class ScalarOp : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  negate,
  abs,
  minimum,
  maximum,
  sqrt,
  floor,
  round, ///< To the nearest integer, and to the even one on a tie.
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  atan2,
  sinh,
  cosh,
  tanh,
  erf,
  pow,
  /// A cotangent times a slope, but 0 where the cotangent is, whatever the slope. So a value that
  /// was masked out adds nothing to a gradient, even if it is infinite.
  chain,
  stop_gradient,
  checkpoint, ///< Its operand, marked as worth keeping for the backward pass.
  less,
  less_equal,
  equal,
  logical_and,
  logical_or,
  logical_not,
  where,
};

enum class TypeRule : std::uint8_t {
  numeric,    ///< Integers or floats to the same.
  floating,   ///< Floats to the same.
  comparison, ///< Integers or floats to booleans.
  logical,    ///< Booleans to booleans.
  choice,     ///< A boolean and two of any dtype, to that dtype.
};

/// An operation that was recorded, and the cotangent of its result.
struct Pull {
  Value cotangent;
  Value x; ///< The first operand.
  Value y; ///< The last.
  Value result;
  bool to_y; ///< Whether the last operand's cotangent is wanted, and not an earlier one's.
};

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;
  int arity;
  TypeRule rule;
  /// Records an operand's cotangent, in the shape of the result. It is null if none flows.
  Value (*derivative)(const Pull&) = nullptr;
};

const ScalarOpInfo& info_of(ScalarOp op);
/// Its name without the dialect.
std::string_view short_name_of(ScalarOp op);
std::optional<ScalarOp> scalar_op_named(std::string_view name);

/// Records the operation. A number among the operands takes the dtype of the last value.
Value elementwise(ScalarOp op, const std::vector<Operand>& operands);

constexpr ScalarOp scalar_op_of(Fold fold) {
  const ScalarOp extreme = fold == Fold::min ? ScalarOp::minimum : ScalarOp::maximum;
  return fold == Fold::sum ? ScalarOp::add : extreme;
}

} // namespace tiga::ir
