#include "graph/points.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "base/recycling.hpp"

namespace tiga::graph {

Array<double> as_doubles(const Tensor& tensor) {
  return with_type(tensor.dtype(), [&]<class T> {
    const std::span<T> values = tensor.values<T>();
    Array<double> doubles(recycled_buffer(values.size() * sizeof(double)));
    std::ranges::transform(values, doubles.begin(),
                           [](T each) { return static_cast<double>(each); });
    return doubles;
  });
}

Points Points::of(const Tensor& tensor, std::string_view what) {
  constexpr double largest = 1e150;
  if (tensor.shape()[0] >= std::int64_t{1} << 31) {
    reject("there are {} {}s, but there must be fewer than 2^31", tensor.shape()[0], what);
  }
  const Points points{tensor.shape()[0], static_cast<int>(tensor.shape()[1]), as_doubles(tensor)};
  const double* wrong = std::ranges::find_if_not(
      points.coordinates, [](double each) { return std::abs(each) <= largest; });
  if (wrong != points.coordinates.end()) {
    reject("{} {} has the coordinate {}, but must be finite and at most {} in size", what,
           (wrong - points[0]) / points.dimensions, *wrong, largest);
  }
  return points;
}

} // namespace tiga::graph
