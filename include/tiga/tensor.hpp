#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "tiga/buffer.hpp"
#include "tiga/dtype.hpp"

namespace tiga {

/// A dense row-major array that is local to one rank. Copies share their elements.
class Tensor {
public:
  Tensor() = default;

  /// Allocates uninitialised elements.
  Tensor(DType dtype, Shape shape);

  /// Views `buffer`, which must have exactly the size of the elements.
  Tensor(DType dtype, Shape shape, Buffer buffer);

  template <class T> static Tensor scalar(T value) {
    return {dtype_of<T>(), {}, Buffer::copy_of(&value, sizeof value)};
  }

  /// A copy of `values`, with one axis unless a shape is given.
  template <class T> static Tensor of(const std::vector<T>& values, Shape shape = {}) {
    if (shape.empty()) {
      shape = {std::ssize(values)};
    }
    return {dtype_of<T>(), std::move(shape),
            Buffer::copy_of(values.data(), values.size() * sizeof(T))};
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Buffer& buffer() const { return buffer_; }
  Device device() const { return buffer_.device(); }

  /// The tensor itself if it is on `device`, and otherwise a copy there. A copy to the host waits
  /// for the GPU to compute it.
  Tensor to(Device device) const { return {dtype_, shape_, buffer_.to(device)}; }

  /// Shares `count` rows along the first axis.
  Tensor rows(std::int64_t first, std::int64_t count) const;

  /// The elements. Throws unless `T` is the tensor's dtype, and the tensor is on the host.
  template <class T> std::span<T> values() const {
    require_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(buffer_.data()), buffer_.size() / sizeof(T)};
  }

  /// Element `index` in row-major order, converted to `T`.
  template <class T> T at(std::size_t index = 0) const {
    require_index(index);
    return with_type(dtype_, [&]<class Stored> { return static_cast<T>(values<Stored>()[index]); });
  }

private:
  void require_dtype(DType dtype) const;
  void require_index(std::size_t index) const;

  DType dtype_ = DType::float64;
  Shape shape_{0};
  Buffer buffer_;
};

/// The inputs or outputs of a program, by name.
using Tensors = std::map<std::string, Tensor, std::less<>>;

} // namespace tiga
