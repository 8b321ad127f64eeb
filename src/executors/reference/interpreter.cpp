#include "executors/reference/interpreter.hpp"

#include <cmath>
#include <limits>

#include "base/fail.hpp"

namespace tiga::executors::reference {
namespace {

using ir::OpKind;
using ir::ScalarOp;
using Index = std::vector<std::int64_t>;

/// A double that is rounded to float after +, -, *, / or sqrt is the correctly rounded float.
Number real(DType dtype, double value) {
  return {.real = with_type(dtype,
                            [&]<class T> { return static_cast<double>(static_cast<T>(value)); })};
}

Number integer(DType dtype, std::uint64_t bits) {
  return {.integer = dtype == DType::int32 ? static_cast<std::int32_t>(bits)
                                           : static_cast<std::int64_t>(bits)};
}

Number truth(bool value) {
  return {.integer = value ? 1 : 0};
}

Number divide_integers(DType dtype, std::int64_t left, std::int64_t right) {
  if (right == -1) {
    return integer(dtype, -static_cast<std::uint64_t>(left));
  }
  return integer(dtype, right == 0 ? 0 : left / right);
}

/// `dtype` is that of the last operand.
Number compute(ScalarOp op, DType dtype, const std::vector<Number>& operands) {
  const Number first = operands.front();
  const Number last = operands.back();
  const double x = first.real;
  const double y = last.real;
  const auto i = static_cast<std::uint64_t>(first.integer);
  const auto j = static_cast<std::uint64_t>(last.integer);
  const bool floating = is_floating(dtype);
  const bool less = floating ? x < y : first.integer < last.integer;
  const bool greater = floating ? x > y : first.integer > last.integer;
  const bool equal = floating ? x == y : i == j;
  const auto either = [&](double as_real, std::uint64_t as_integer) {
    return floating ? real(dtype, as_real) : integer(dtype, as_integer);
  };
  switch (op) {
  case ScalarOp::add:
    return either(x + y, i + j);
  case ScalarOp::subtract:
    return either(x - y, i - j);
  case ScalarOp::multiply:
    return either(x * y, i * j);
  case ScalarOp::divide:
    return floating ? real(dtype, x / y) : divide_integers(dtype, first.integer, last.integer);
  case ScalarOp::negate:
    return either(-x, -i);
  case ScalarOp::abs:
    return either(std::abs(x), first.integer < 0 ? -i : i);
  case ScalarOp::minimum:
    return less || std::isnan(x) ? first : last;
  case ScalarOp::maximum:
    return greater || std::isnan(x) ? first : last;
  case ScalarOp::sqrt:
    return real(dtype, std::sqrt(x));
  case ScalarOp::floor:
    return real(dtype, std::floor(x));
  case ScalarOp::exp:
    return real(dtype, std::exp(x));
  case ScalarOp::log:
    return real(dtype, std::log(x));
  case ScalarOp::sin:
    return real(dtype, std::sin(x));
  case ScalarOp::cos:
    return real(dtype, std::cos(x));
  case ScalarOp::tanh:
    return real(dtype, std::tanh(x));
  case ScalarOp::round:
    return real(dtype, std::nearbyint(x));
  case ScalarOp::expm1:
    return real(dtype, std::expm1(x));
  case ScalarOp::log1p:
    return real(dtype, std::log1p(x));
  case ScalarOp::tan:
    return real(dtype, std::tan(x));
  case ScalarOp::asin:
    return real(dtype, std::asin(x));
  case ScalarOp::acos:
    return real(dtype, std::acos(x));
  case ScalarOp::atan:
    return real(dtype, std::atan(x));
  case ScalarOp::sinh:
    return real(dtype, std::sinh(x));
  case ScalarOp::cosh:
    return real(dtype, std::cosh(x));
  case ScalarOp::erf:
    return real(dtype, std::erf(x));
  case ScalarOp::atan2:
    return real(dtype, std::atan2(x, y));
  case ScalarOp::chain:
    return real(dtype, x == 0 ? 0 : x * y);
  case ScalarOp::stop_gradient:
  case ScalarOp::checkpoint:
    return first;
  case ScalarOp::pow:
    return real(dtype, std::pow(x, y));
  case ScalarOp::less:
    return truth(less);
  case ScalarOp::less_equal:
    return truth(less || equal);
  case ScalarOp::equal:
    return truth(equal);
  case ScalarOp::logical_and:
    return truth(i != 0 && j != 0);
  case ScalarOp::logical_or:
    return truth(i != 0 || j != 0);
  case ScalarOp::logical_not:
    return truth(i == 0);
  case ScalarOp::where:
    break;
  }
  return i != 0 ? operands[1] : last;
}

Number saturated(DType dtype, double value) {
  const int bits = dtype == DType::int32 ? 31 : 63;
  const std::uint64_t limit = std::uint64_t{1} << bits;
  if (std::abs(value) >= std::ldexp(1, bits)) {
    return integer(dtype, value > 0 ? limit - 1 : limit);
  }
  return integer(dtype, std::isnan(value) ? 0 : static_cast<std::int64_t>(value));
}

Number convert(Number number, DType from, DType to) {
  if (to == DType::boolean) {
    return truth(is_floating(from) ? number.real != 0 : number.integer != 0);
  }
  if (is_floating(from)) {
    return is_floating(to) ? real(to, number.real) : saturated(to, number.real);
  }
  if (is_floating(to) && to != DType::float64) {
    return real(to, static_cast<float>(number.integer)); // through a double it would round twice
  }
  return is_floating(to) ? real(to, static_cast<double>(number.integer))
                         : integer(to, number.integer);
}

Number fold_numbers(Fold fold, DType dtype, Number left, Number right) {
  return compute(ir::scalar_op_of(fold), dtype, {left, right});
}

Number identity_number(Fold fold, DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return fold == Fold::sum
             ? Number()
             : convert({.real = fold == Fold::min ? infinity : -infinity}, DType::float64, dtype);
}

/// The element at `index`, whose last entries are the item's axes. An axis of extent 1 broadcasts.
Number element(const Item& item, const Index& index) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < item.shape.size(); ++axis) {
    const std::int64_t at = index[index.size() - item.shape.size() + axis];
    position = (position * item.shape[axis]) + (item.shape[axis] == 1 ? 0 : at);
  }
  return item.elements[position];
}

Item tabulate(const ir::TensorType& type, FunctionRef<Number(const Index&)> element_at) {
  Item item{type.dtype, type.shape, {}};
  for (std::int64_t position = 0; position < type.item_size(); ++position) {
    Index index(type.shape.size());
    std::int64_t rest = position;
    for (auto axis = std::ssize(index) - 1; axis >= 0; --axis) {
      index[axis] = rest % type.shape[axis];
      rest /= type.shape[axis];
    }
    item.elements.push_back(element_at(index));
  }
  return item;
}

Number element_of_result(const ir::Op& op, DType dtype, const Items& operands, Index index) {
  const ir::Attributes& attributes = op.attributes;
  switch (op.kind) {
  case OpKind::constant:
    return is_floating(dtype) ? real(dtype, attributes.real("value"))
                              : integer(dtype, attributes.integer("value"));
  case OpKind::scalar: {
    std::vector<Number> numbers;
    for (const Item& operand : operands) {
      numbers.push_back(element(operand, index));
    }
    return compute(op.scalar, operands.back().dtype, numbers);
  }
  case OpKind::cast:
    return convert(element(operands[0], index), operands[0].dtype, dtype);
  case OpKind::broadcast:
  case OpKind::spread:
  case OpKind::reduce_rows:
    return element(operands[0], index);
  case OpKind::permute: {
    const Shape axes = attributes.integers("axes");
    Index before(index.size());
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      before[axes[axis]] = index[axis];
    }
    return element(operands[0], before);
  }
  case OpKind::slice:
    index[attributes.integer("axis")] += attributes.integer("begin");
    return element(operands[0], index);
  case OpKind::concat: {
    const std::int64_t axis = attributes.integer("axis");
    const Item* part = operands.data();
    for (; index[axis] >= part->shape[axis]; ++part) {
      index[axis] -= part->shape[axis];
    }
    return element(*part, index);
  }
  case OpKind::reduce: {
    const std::int64_t axis = attributes.integer("axis");
    Number total = identity_number(attributes.fold(), dtype);
    for (index.insert(index.begin() + axis, 0); index[axis] < operands[0].shape[axis];
         ++index[axis]) {
      total = fold_numbers(attributes.fold(), dtype, total, element(operands[0], index));
    }
    return total;
  }
  default:
    broken_invariant("only tensor operations are evaluated");
  }
}

} // namespace

Item load(const ir::TensorType& type, const std::byte* array, std::int64_t row) {
  Item item{type.dtype, type.shape, std::vector<Number>(type.item_size())};
  with_type(type.dtype, [&]<class T> {
    const T* next = reinterpret_cast<const T*>(array) + (row * type.item_size());
    for (Number& number : item.elements) {
      if constexpr (!std::is_integral_v<T>) {
        number.real = *next++;
      } else {
        number.integer = *next++;
      }
    }
  });
  return item;
}

void store(const Item& item, std::byte* array, std::int64_t row) {
  with_type(item.dtype, [&]<class T> {
    T* next = reinterpret_cast<T*>(array) + (row * std::ssize(item.elements));
    for (const Number& number : item.elements) {
      *next++ =
          is_floating(item.dtype) ? static_cast<T>(number.real) : static_cast<T>(number.integer);
    }
  });
}

Item identity_of(Fold fold, const ir::TensorType& type) {
  return tabulate(type, [&](const Index&) { return identity_number(fold, type.dtype); });
}

Item fold_items(Fold fold, const Item& left, const Item& right) {
  return tabulate({left.dtype, left.shape}, [&](const Index& index) {
    return fold_numbers(fold, left.dtype, element(left, index), element(right, index));
  });
}

Item evaluate(const ir::Program& program, const ir::Op& op, const Items& operands) {
  const ir::TensorType& type = program.tensor(op.results[0]);
  if (op.kind == OpKind::reshape) {
    return {type.dtype, type.shape, operands[0].elements};
  }
  return tabulate(
      type, [&](const Index& index) { return element_of_result(op, type.dtype, operands, index); });
}

Items evaluate(const ir::Program& program, const ir::Region& region, const Items& arguments,
               FunctionRef<Item(const ir::Read&)> read) {
  std::map<ir::ValueId, Item> values;
  const auto look_up = [&](const ir::ValueIds& ids, ir::Access access) {
    Items items;
    for (const ir::ValueId id : ids) {
      items.push_back(values.contains(id) ? values.at(id) : read({id, access}));
    }
    return items;
  };
  for (const Item& argument : arguments) {
    values.emplace(region.arguments[values.size()], argument);
  }
  for (const ir::Op& op : region.ops) {
    if (op.kind == OpKind::edge_id) {
      values.emplace(op.results[0], read(ir::edge_id_read));
      continue;
    }
    const Items operands = look_up(op.operands, ir::access_of(op));
    values.emplace(op.results[0],
                   op.is_field_read() ? operands[0] : evaluate(program, op, operands));
  }
  return look_up(region.yielded, ir::Access::whole);
}

} // namespace tiga::executors::reference
