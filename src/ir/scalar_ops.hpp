#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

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
  exp,
  log,
  sin,
  cos,
  tanh,
  pow,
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

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;
  int arity;
  TypeRule rule;
};

const ScalarOpInfo& info_of(ScalarOp op);
std::optional<ScalarOp> scalar_op_named(std::string_view name);

} // namespace tiga::ir
