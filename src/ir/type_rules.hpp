#pragma once

#include "ir/ir.hpp"

namespace tiga::ir {

/// The most axes and elements that one item can have.
inline constexpr std::size_t max_item_rank = 8;
inline constexpr std::int64_t max_item_size = std::int64_t{1} << 24;

/// The types of an operation's results, from its operands, attributes and regions. Throws an input
/// error that names the operation if those do not fit together.
std::vector<Type> result_types(const Program& program, const Op& op);

/// Throws an input error unless `shape` is one that an item can have.
void check_item_shape(const Shape& shape);

} // namespace tiga::ir
