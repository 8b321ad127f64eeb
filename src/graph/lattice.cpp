#include "graph/lattice.hpp"

#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "base/parallel.hpp"

namespace tiga::graph {
namespace {

double dot(std::span<const double> one, const double* other) {
  return std::inner_product(one.begin(), one.end(), other, 0.0);
}

} // namespace

Lattice::Lattice(const std::optional<Tensor>& cell, int dimensions) : dimensions_(dimensions) {
  if (!cell) {
    return;
  }
  const Array<double> given = as_doubles(*cell);
  vectors_.resize(dimensions_ * dimensions_);
  if (cell->shape().size() == 2) {
    std::ranges::copy(given, vectors_.begin());
  }
  for (int axis = 0; axis < dimensions; ++axis) {
    if (cell->shape().size() == 1) {
      if (!(given[axis] >= 0)) {
        reject("the box has the length {}, but a length is positive, or 0 or infinity for an open "
               "axis",
               given[axis]);
      }
      vectors_[axis * (dimensions_ + 1)] = std::isinf(given[axis]) ? 0 : given[axis];
    }
    if (std::ranges::any_of(row(vectors_, axis), [](double each) { return each != 0; })) {
      periodic_.push_back(axis);
    }
  }
  if (!std::ranges::all_of(vectors_, [](double each) { return std::isfinite(each); })) {
    reject("the periodic cell has a vector that is not finite");
  }
  find_duals();
}

/// Each vector adds its part that is normal to the earlier ones, and corrects their duals by that.
void Lattice::find_duals() {
  constexpr double least_sine = 1e-6;
  duals_.resize(vectors_.size());
  for (std::size_t count = 0; const int axis : periodic_) {
    const std::span<const int> earlier = std::span(periodic_).first(count++);
    const std::span<const double> vector = row(vectors_, axis);
    std::vector<double> normal(vector.begin(), vector.end());
    for (const int other : earlier) {
      const double along = cells_along(other, vector.data());
      for (std::size_t at = 0; at < dimensions_; ++at) {
        normal[at] -= along * row(vectors_, other)[at];
      }
    }
    const double square = dot(normal, normal.data());
    if (!(square > least_sine * least_sine * dot(vector, vector.data()))) {
      reject("the periodic cell is singular: its vector {} lies along the ones before it", axis);
    }
    for (const int other : earlier) {
      const double along = cells_along(other, vector.data());
      for (std::size_t at = 0; at < dimensions_; ++at) {
        duals_[(other * dimensions_) + at] -= along * normal[at] / square;
      }
    }
    for (std::size_t at = 0; at < dimensions_; ++at) {
      duals_[(axis * dimensions_) + at] = normal[at] / square;
    }
  }
}

double Lattice::cells_along(int axis, const double* point) const {
  return dot(dual(axis), point);
}

double Lattice::offset(const std::int32_t* shift, int axis) const {
  double sum = 0;
  for (const int vector : periodic_) {
    sum += shift[vector] * row(vectors_, vector)[axis];
  }
  return sum;
}

Array<std::int32_t> Lattice::wrap(const Points& points) const {
  const Array<std::int32_t> wraps(points.coordinates.size(), 0);
  parallel_ranges(points.count, light_grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t point = begin; point < end; ++point) {
      std::int32_t* own = &wraps[point * points.dimensions];
      for (const int axis : periodic_) {
        const double cells = std::floor(cells_along(axis, points[point]));
        if (!(std::abs(cells) <= most_cells)) {
          reject("position {} lies {} cells outside the periodic one, and the limit is {}", point,
                 std::abs(cells), most_cells);
        }
        own[axis] = static_cast<std::int32_t>(cells);
      }
      for (int axis = 0; axis < points.dimensions; ++axis) {
        points[point][axis] -= offset(own, axis);
      }
    }
  });
  return wraps;
}

} // namespace tiga::graph
