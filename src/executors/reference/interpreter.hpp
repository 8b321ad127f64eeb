#pragma once

// The meaning of each tensor operation, one element at a time.

#include "ir/ir.hpp"

namespace tiga::executors::reference {

/// An element of any dtype. Floats use `real`, and integers and booleans `integer`.
struct Number {
  double real = 0;
  std::int64_t integer = 0;
};

struct Item {
  DType dtype;
  Shape shape;
  std::vector<Number> elements;
};

using Items = std::vector<Item>;

Item load(const ir::TensorType& type, const std::byte* array, std::int64_t row);
void store(const Item& item, std::byte* array, std::int64_t row);

/// An item in which every element is the identity of `fold`.
Item identity_of(Fold fold, const ir::TensorType& type);
Item fold_items(Fold fold, const Item& left, const Item& right);

/// One item of a tensor operation's result. For reduce_rows, the item that one row contributes.
Item evaluate(const ir::Program& program, const ir::Op& op, const Items& operands);

/// Runs an item region. `read` supplies the values from outside it.
Items evaluate(const ir::Program& program, const ir::Region& region, const Items& arguments,
               FunctionRef<Item(const ir::Read&)> read);

} // namespace tiga::executors::reference
