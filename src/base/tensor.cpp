#include "tiga/tensor.hpp"

#include <fmt/ranges.h>

#include "base/fail.hpp"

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

void Tensor::require_dtype(DType dtype) const {
  if (dtype != dtype_) {
    reject("a {} tensor cannot be viewed as {}", name_of(dtype_), name_of(dtype));
  }
  if (device().is_gpu()) {
    reject("the tensor is on a GPU; copy it to the host with to({{}}) to read it");
  }
}

void Tensor::require_index(std::size_t index) const {
  if (index >= buffer_.size() / size_of(dtype_)) {
    reject("a tensor of shape {} has no element {}", shape_, index);
  }
}

} // namespace tiga
