#pragma once

#include <string_view>

#include "base/array.hpp"
#include "tiga/tensor.hpp"

namespace tiga::graph {

/// The elements of a tensor on the host.
Array<double> as_doubles(const Tensor& tensor);

struct Points {
  std::int64_t count = 0;
  int dimensions = 0;
  Array<double> coordinates; ///< Point by point.

  /// From a tensor with two axes. It throws an input error, which calls a point `what`, for a
  /// coordinate that is not finite, or whose square would not be.
  static Points of(const Tensor& tensor, std::string_view what);

  double* operator[](std::int64_t point) const { return coordinates.data() + (point * dimensions); }
};

} // namespace tiga::graph
