#pragma once

#include "tiga/tensor.hpp"

namespace tiga::python {

/// Elements with any strides, as Python's array libraries have them.
struct Strided {
  std::shared_ptr<std::byte> first; ///< The element at index zero. It keeps all of them alive.
  DType dtype = DType::float32;
  bool is_complex = false; ///< Each element is then two of `dtype`.
  bool read_only = false;
  Shape shape = {};
  Shape strides = {}; ///< In bytes.
  Device device = {};
  Device home = {}; ///< Where it belongs, while it is on disk. It is dense there.

  /// With `as_complex`, the tensor's last axis has the two parts of each element.
  static Strided of(const Tensor& tensor, bool as_complex = false, Device home = {});

  std::int64_t element_bytes() const { return size_of(dtype) * (is_complex ? 2 : 1); }
  void set_dense_strides();
  bool is_contiguous() const;

  /// As a program takes it: dense, with a last axis of 2 if it is complex. It shares if it can.
  Tensor tensor() const;
  Tensor copy() const;

  /// The same as tensor(), but one value that is broadcast beyond the budget takes no memory.
  Tensor pageable_tensor() const;

  Device logical_device() const { return device.is_disk() ? home : device; }

  /// Itself, or else what is on disk, read to its home.
  Strided loaded() const { return to(logical_device()); }

  /// A dense copy there, unless it is there already.
  Strided to(Device target) const;

  Strided row(std::int64_t index) const;
  Strided reshaped(const Shape& to) const;
  Strided permuted(const Shape& axes) const;
  Strided broadcast(const Shape& to) const;
};

} // namespace tiga::python
