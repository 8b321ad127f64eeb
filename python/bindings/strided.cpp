#include "python/bindings/strided.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include <fmt/ranges.h>

#include "base/disk.hpp"
#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"

namespace tiga::python {
namespace {

Shape shape_of_parts(const Strided& array) {
  Shape shape = array.shape;
  if (array.is_complex) {
    shape.push_back(2);
  }
  return shape;
}

/// Copies the elements `[begin, end)` in row-major order, a stretch of the last axis at a time.
template <std::size_t Bytes>
void copy_elements(const Strided& from, std::byte* to, std::int64_t begin, std::int64_t end) {
  const std::int64_t width = from.shape.empty() ? 1 : from.shape.back();
  const std::int64_t step = from.shape.empty() ? 0 : from.strides.back();
  for (std::int64_t next = begin; next < end;) {
    const std::byte* source = from.first.get();
    std::int64_t rest = next;
    for (auto axis = std::ssize(from.shape) - 1; axis >= 0; rest /= from.shape[axis--]) {
      source += rest % from.shape[axis] * from.strides[axis];
    }
    for (const std::int64_t stop = std::min(end, next - (next % width) + width); next < stop;
         ++next, source += step) {
      std::memcpy(to + (next * Bytes), source, Bytes);
    }
  }
}

} // namespace

Strided Strided::of(const Tensor& tensor, bool as_complex, Device home) {
  Strided array{tensor.buffer().shared(), tensor.dtype(), as_complex, false, tensor.shape()};
  array.device = tensor.device();
  array.home = home;
  if (as_complex) {
    ensure(!array.shape.empty() && array.shape.back() == 2, "a complex number has two parts");
    array.shape.pop_back();
  }
  array.set_dense_strides();
  return array;
}

void Strided::set_dense_strides() {
  strides.resize(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), element_bytes(),
                      [](std::int64_t stride, std::int64_t extent) {
                        return stride * std::max<std::int64_t>(extent, 1);
                      });
}

bool Strided::is_contiguous() const {
  std::int64_t dense = element_bytes();
  for (auto axis = std::ssize(shape) - 1; axis >= 0; dense *= shape[axis--]) {
    if (shape[axis] != 1 && strides[axis] != dense) {
      return element_count(shape) == 0;
    }
  }
  return true;
}

Tensor Strided::tensor() const {
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(first.get()) % size_of(dtype) == 0;
  if (!device.is_disk() && !(is_contiguous() && is_aligned)) {
    return copy();
  }
  return {dtype, shape_of_parts(*this),
          Buffer(first, element_count(shape) * element_bytes(), device)};
}

Tensor Strided::copy() const {
  if (device.is_disk()) {
    return tensor().to(home);
  }
  const std::int64_t count = element_count(shape);
  const std::size_t bytes = element_count({count, element_bytes()});
  if (!device.is_gpu()) {
    check_memory(bytes, "a dense copy of an array");
  }
  const Buffer dense = device::passing_buffer(device, bytes);
  if (device.is_gpu()) {
    if (is_contiguous()) {
      device::copy(dense, Buffer(first, bytes, device));
    } else {
      device::gather_strided(dense, first.get(), element_bytes(), shape, strides);
    }
    return {dtype, shape_of_parts(*this), dense};
  }
  constexpr std::array copiers{copy_elements<1>, copy_elements<2>, copy_elements<4>,
                               copy_elements<8>, copy_elements<16>};
  const auto copier = copiers.at(std::countr_zero(static_cast<std::size_t>(element_bytes())));
  parallel_ranges(count, light_grain, [&](std::int64_t begin, std::int64_t end) {
    copier(*this, dense.data(), begin, end);
  });
  return {dtype, shape_of_parts(*this), dense};
}

Tensor Strided::pageable_tensor() const {
  const bool is_constant = std::ranges::count(strides, 0) == std::ssize(strides);
  const std::int64_t count = element_count(shape);
  if (!is_constant || is_complex || !overflows(tier_of(device), count * element_bytes())) {
    return tensor();
  }
  const Buffer element = Buffer(first, element_bytes(), device).to({});
  const auto repeat = [element](std::int64_t, std::span<std::byte> bytes) {
    for (std::size_t offset = 0; offset < bytes.size(); offset += element.size()) {
      std::memcpy(&bytes[offset], element.data(), element.size());
    }
  };
  return {dtype, shape, generated_buffer(count, element.size(), repeat)};
}

Strided Strided::to(Device target) const {
  return target == device ? *this : of(tensor().to(target), is_complex);
}

Strided Strided::row(std::int64_t index) const {
  if (shape.empty() || index < 0 || index >= shape[0]) {
    reject("an array of shape {} has no row {}", shape, index);
  }
  Strided result = *this;
  result.first = {first, first.get() + (index * strides[0])};
  result.shape.erase(result.shape.begin());
  result.strides.erase(result.strides.begin());
  return result;
}

Strided Strided::reshaped(const Shape& to) const {
  if (element_count(to) != element_count(shape)) {
    reject("the shape {} cannot become {}", shape, to);
  }
  Strided result = is_contiguous() ? *this : of(copy(), is_complex);
  result.shape = to;
  result.set_dense_strides();
  return result;
}

Strided Strided::permuted(const Shape& axes) const {
  Strided result = loaded();
  std::iota(result.shape.begin(), result.shape.end(), 0);
  if (!std::ranges::is_permutation(axes, result.shape)) {
    reject("{} is not an order of the axes of the shape {}", axes, shape);
  }
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    result.shape[axis] = shape[axes[axis]];
    result.strides[axis] = strides[axes[axis]];
  }
  return result;
}

Strided Strided::broadcast(const Shape& to) const {
  element_count(to);
  if (device.is_disk()) {
    return loaded().broadcast(to);
  }
  Strided result{first, dtype, is_complex, true, to, Shape(to.size()), device, home};
  const auto added = std::ssize(to) - std::ssize(shape);
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (added < 0 || (shape[axis] != 1 && shape[axis] != to[added + axis])) {
      reject("the shape {} does not broadcast to {}", shape, to);
    }
    result.strides[added + axis] = shape[axis] == 1 ? 0 : strides[axis];
  }
  return result;
}

} // namespace tiga::python
