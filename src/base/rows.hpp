#pragma once

// Moving and folding rows of bytes: what packing, renumbering and collectives have in common.

#include "base/array.hpp"
#include "tiga/dtype.hpp"

namespace tiga {

/// `to[i] = from[rows[i]]`, for rows of `row_bytes`.
void gather_rows(std::byte* to, const std::byte* from, const IndexArray& rows,
                 std::size_t row_bytes);

/// `to[rows[i]] = from[i]`. No row may be named twice.
void scatter_rows(std::byte* to, const std::byte* from, const IndexArray& rows,
                  std::size_t row_bytes);

void copy_bytes(std::byte* to, const std::byte* from, std::size_t size);

/// A buffer of zeros, whose first use will take no page faults.
Buffer touched_buffer(std::size_t size);

/// `to[i] = fold(left[i], right[i])` for `count` elements. `to` may be either operand.
void fold_elements(Fold fold, DType dtype, std::byte* to, const std::byte* left,
                   const std::byte* right, std::int64_t count);

} // namespace tiga
