#include "ir/scalar_ops.hpp"

#include <algorithm>
#include <array>

namespace tiga::ir {
namespace {

using enum ScalarOp;
using enum TypeRule;

constexpr auto table = std::to_array<ScalarOpInfo>({
    {add, "gf_tensor.add", 2, numeric},
    {subtract, "gf_tensor.subtract", 2, numeric},
    {multiply, "gf_tensor.multiply", 2, numeric},
    {divide, "gf_tensor.divide", 2, numeric},
    {negate, "gf_tensor.negate", 1, numeric},
    {abs, "gf_tensor.abs", 1, numeric},
    {minimum, "gf_tensor.minimum", 2, numeric},
    {maximum, "gf_tensor.maximum", 2, numeric},
    {sqrt, "gf_tensor.sqrt", 1, floating},
    {floor, "gf_tensor.floor", 1, floating},
    {exp, "gf_tensor.exp", 1, floating},
    {log, "gf_tensor.log", 1, floating},
    {sin, "gf_tensor.sin", 1, floating},
    {cos, "gf_tensor.cos", 1, floating},
    {tanh, "gf_tensor.tanh", 1, floating},
    {pow, "gf_tensor.pow", 2, floating},
    {less, "gf_tensor.less", 2, comparison},
    {less_equal, "gf_tensor.less_equal", 2, comparison},
    {equal, "gf_tensor.equal", 2, comparison},
    {logical_and, "gf_tensor.and", 2, logical},
    {logical_or, "gf_tensor.or", 2, logical},
    {logical_not, "gf_tensor.not", 1, logical},
    {where, "gf_tensor.where", 3, choice},
});

static_assert(table.size() == static_cast<std::size_t>(where) + 1 &&
                  std::ranges::is_sorted(table, {}, &ScalarOpInfo::op),
              "the table has a row for each operation, in order");

} // namespace

const ScalarOpInfo& info_of(ScalarOp op) {
  return table.at(static_cast<std::size_t>(op));
}

std::optional<ScalarOp> scalar_op_named(std::string_view name) {
  const auto* found = std::ranges::find(table, name, &ScalarOpInfo::name);
  return found == table.end() ? std::nullopt : std::optional(found->op);
}

} // namespace tiga::ir
