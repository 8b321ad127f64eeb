#pragma once

// The values of a program under construction, and the operations on them.
//
// A value is one item (a small dense tensor), or one item for each row of a space such as a
// graph's nodes. Shapes and axes always speak of the item. Operands of an elementwise operation
// have one dtype, and their shapes broadcast right-aligned; a single item serves every row.

#include <concepts>
#include <optional>
#include <source_location>
#include <string>
#include <variant>

#include "tiga/dtype.hpp"

namespace tiga {

namespace ir {
class Recorder;
}

/// Every operation remembers the line that made it, for error messages.
using SourceLine = std::source_location;

/// The rows of a value: a graph's nodes or its edges. Their number is known only at run time.
struct Space {
  std::string name;
};

/// A handle that is valid as long as its Builder.
class Value {
public:
  Value() = default;
  Value(ir::Recorder& recorder, int id) : recorder_(&recorder), id_(id) {}

  DType dtype() const;
  Shape shape() const;

  ir::Recorder& recorder() const;
  int id() const { return id_; }

private:
  ir::Recorder* recorder_ = nullptr;
  int id_ = 0;
};

using Values = std::vector<Value>;

/// A value, or a number that takes the dtype of the value beside it.
struct Operand {
  Operand(Value value, SourceLine at = SourceLine::current()) : content(value), line(at) {}
  Operand(double number, SourceLine at = SourceLine::current()) : content(number), line(at) {}
  template <std::integral T>
  Operand(T number, SourceLine at = SourceLine::current())
      : content(static_cast<std::int64_t>(number)), line(at) {}

  std::variant<Value, double, std::int64_t> content;
  SourceLine line;
};

// Integers wrap around. Their division rounds toward zero, and gives 0 for a divisor of 0.
Value operator+(const Operand& left, const Operand& right);
Value operator-(const Operand& left, const Operand& right);
Value operator*(const Operand& left, const Operand& right);
Value operator/(const Operand& left, const Operand& right);
Value operator-(const Operand& value);
Value abs(const Operand& value);
Value minimum(const Operand& left, const Operand& right); ///< NaN if either is.
Value maximum(const Operand& left, const Operand& right); ///< NaN if either is.

// For floating-point values.
Value sqrt(const Operand& value);
Value floor(const Operand& value);
Value round(const Operand& value); ///< A tie goes to the even integer.
Value exp(const Operand& value);
Value expm1(const Operand& value);
Value log(const Operand& value);
Value log1p(const Operand& value);
Value sin(const Operand& value);
Value cos(const Operand& value);
Value tan(const Operand& value);
Value asin(const Operand& value);
Value acos(const Operand& value);
Value atan(const Operand& value);
Value atan2(const Operand& y, const Operand& x);
Value sinh(const Operand& value);
Value cosh(const Operand& value);
Value tanh(const Operand& value);
Value erf(const Operand& value);
Value pow(const Operand& base, const Operand& exponent);
Value stop_gradient(const Operand& value); ///< The value, which differentiation takes as constant.

// These give booleans.
Value operator<(const Operand& left, const Operand& right);
Value operator<=(const Operand& left, const Operand& right);
Value operator>(const Operand& left, const Operand& right);
Value operator>=(const Operand& left, const Operand& right);
Value equal(const Operand& left, const Operand& right);
Value operator&(const Operand& left, const Operand& right);
Value operator|(const Operand& left, const Operand& right);
Value operator!(const Operand& value);

Value where(const Operand& condition, const Operand& if_true, const Operand& if_false);

/// A float becomes an integer by rounding toward zero and saturating; NaN becomes 0.
Value cast(Value value, DType dtype, SourceLine line = SourceLine::current());

/// One item with the dtype and shape of `like`, filled with `number`.
Value full_like(Value like, const Operand& number);

Value broadcast(Value value, const Shape& shape, SourceLine line = SourceLine::current());
Value reshape(Value value, const Shape& shape, SourceLine line = SourceLine::current());
/// Axis `i` of the result is axis `axes[i]` of the item.
Value permute(Value value, const Shape& axes, SourceLine line = SourceLine::current());
Value slice(Value value, int axis, std::int64_t begin, std::int64_t end,
            SourceLine line = SourceLine::current());
Value concat(const Values& values, int axis, SourceLine line = SourceLine::current());

/// Folds away one axis of the item.
Value reduce(Value value, int axis, Fold fold = Fold::sum, SourceLine line = SourceLine::current());

/// Repeats one item for each row of `space`.
Value spread(Value item, const Space& space, SourceLine line = SourceLine::current());

/// Folds this rank's rows into one item. Follow it with all_reduce for the rows of all ranks.
Value reduce_rows(Value value, Fold fold = Fold::sum, SourceLine line = SourceLine::current());

/// Folds an item across ranks. Items of one dtype that are passed together share their messages.
Value all_reduce(Value item, Fold fold = Fold::sum, SourceLine line = SourceLine::current());
Values all_reduce(const Values& items, Fold fold = Fold::sum,
                  SourceLine line = SourceLine::current());

} // namespace tiga
