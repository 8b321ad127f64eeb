#pragma once

// Matrix products. The IR has no operation for them: they are sums of elementwise products.

#include <set>

#include "ir/ir.hpp"

namespace tiga::ir {

/// Whether `op` multiplies.
bool is_product(const Op& op);

/// Whether `op` only gives the elements of its operand another shape, or repeats them.
inline bool is_shaping(const Op& op) {
  return op.kind == OpKind::broadcast || op.kind == OpKind::reshape;
}

/// The products in `region` that many rows or edges compute faster together, and the values that
/// shape their factors: a parameter matrix times a vector, and an outer product that is summed over
/// all of them. `summed` has the values that the region yields for such a sum.
std::set<ValueId> matrix_products(const Program& program, const Region& region,
                                  std::set<ValueId> summed = {});

/// Whether the edge function of an apply, or a map over rows, has any.
bool has_matrix_products(const Program& program, const Op& op);

} // namespace tiga::ir
