#pragma once

// base/rows.hpp for buffers on any device. The buffers and the rows of a call are on one, but that
// the buffer which `rows` index may be on disk if the rest is on the host.

#include "base/array.hpp"
#include "tiga/dtype.hpp"

namespace tiga::device {

inline IndexArray on_device(Device device, const IndexArray& rows) {
  return {rows.buffer().to(device), rows.width()};
}

/// `to[i] = from[rows[i]]`, for all of `to`. Without `rows` it is `from[i]`.
void gather_rows(const Buffer& to, const Buffer& from, const IndexArray& rows,
                 std::size_t row_bytes);

/// `to[rows[i]] = from[i]`, for all of `from`. Without `rows` it is `to[i]`.
void scatter_rows(const Buffer& to, const Buffer& from, const IndexArray& rows,
                  std::size_t row_bytes);

void fold_elements(Fold fold, DType dtype, const Buffer& to, const Buffer& left,
                   const Buffer& right);

void fold_rows(Fold fold, DType dtype, const Buffer& to, const Buffer& from, const IndexArray& rows,
               std::int64_t width);

// The rest is for a GPU alone.

/// Folds `items`, each of the size of `to`, over a tree that depends on their number alone. It
/// overwrites them.
void fold_items(Fold fold, DType dtype, const Buffer& to, const Buffer& items);

/// Fills `to` with the elements of an array in row-major order. The strides are in bytes.
void gather_strided(const Buffer& to, const std::byte* first, std::size_t element_bytes,
                    const Shape& shape, const Shape& strides);

/// `live = goes_on`, and `steps += goes_on`. A Guard on `live` keeps that false from then on.
void count_step(const Buffer& live, const Buffer& steps, const Buffer& goes_on);

} // namespace tiga::device
