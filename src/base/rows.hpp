#pragma once

// Moving and folding rows of bytes: what packing, renumbering and collectives have in common.

#include "base/array.hpp"
#include "tiga/tensor.hpp"

namespace tiga {

/// The size of an item along the first axis.
std::size_t row_bytes_of(const Tensor& rows);

/// `bytes` as `count` rows that have the type of those of `like`.
Tensor with_rows(const Tensor& like, std::int64_t count, Buffer bytes);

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

/// `to[rows[i]] = fold(to[rows[i]], from[i])`, for rows of `width` elements, none named twice.
void fold_rows(Fold fold, DType dtype, std::byte* to, const std::byte* from, const IndexArray& rows,
               std::int64_t width);

} // namespace tiga
