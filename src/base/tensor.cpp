#include "tiga/tensor.hpp"

#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "base/rows.hpp"

namespace tiga {

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)),
      buffer_(Buffer::allocate(element_count(shape_) * size_of(dtype))) {}

Tensor::Tensor(DType dtype, Shape shape, Buffer buffer)
    : dtype_(dtype), shape_(std::move(shape)), buffer_(std::move(buffer)) {
  const std::size_t needed = element_count(shape_) * size_of(dtype);
  if (buffer_.size() != needed) {
    reject("a {} tensor of shape {} takes {} bytes, but {} were given", name_of(dtype), shape_,
           needed, buffer_.size());
  }
}

Tensor Tensor::rows(std::int64_t first, std::int64_t count) const {
  if (shape_.empty() || first < 0 || count < 0 || count > shape_[0] - first) {
    reject("a tensor of shape {} has no {} rows from {}", shape_, count, first);
  }
  const std::size_t bytes = row_bytes_of(*this);
  return with_rows(*this, count, buffer_.slice(first * bytes, count * bytes));
}

void Tensor::require_dtype(DType dtype) const {
  if (dtype != dtype_) {
    reject("a {} tensor cannot be viewed as {}", name_of(dtype_), name_of(dtype));
  }
  if (device() != Device()) {
    reject("the tensor is on {}; copy it to the host with to({{}}) to read it",
           device().is_gpu() ? "a GPU" : "disk");
  }
}

void Tensor::require_index(std::size_t index) const {
  if (index >= buffer_.size() / size_of(dtype_)) {
    reject("a tensor of shape {} has no element {}", shape_, index);
  }
}

} // namespace tiga
