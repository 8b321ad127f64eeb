#include "graph/images.hpp"

#include <cmath>

#include "base/fail.hpp"

namespace tiga::graph {
namespace {

Points wrapped(const Points& points, const Lattice& lattice, Array<std::int32_t>& wraps) {
  Points inside = points;
  if (!lattice.periodic().empty()) {
    inside.coordinates = Array<double>::copy_of(points.coordinates);
    wraps = lattice.wrap(inside);
  }
  return inside;
}

std::int32_t bound_shifts(const Lattice& lattice, const Array<std::int32_t>& wraps, double cutoff) {
  double images = 1;
  double most = 0;
  for (const int axis : lattice.periodic()) {
    const double cells = cutoff * std::sqrt(lattice.cells_along(axis, lattice.dual(axis).data()));
    images *= 1 + (2 * cells);
    most = std::max(most, cells);
  }
  if (!(images <= Lattice::most_cells)) {
    reject("the cutoff {} reaches {:.3g} images of the periodic cell, and the limit is {}", cutoff,
           images, Lattice::most_cells);
  }
  const auto [least, greatest] =
      wraps.empty() ? std::ranges::minmax({0}) : std::ranges::minmax(wraps);
  return std::max(greatest, 0) - std::min(least, 0) + static_cast<std::int32_t>(most) + 2;
}

} // namespace

WrappedTree::WrappedTree(const Points& points, const Lattice& cell, double cutoff)
    : lattice(cell), tree(wrapped(points, cell, wraps)),
      greatest_shift(bound_shifts(cell, wraps, cutoff)) {
  for (const int vector : lattice.periodic()) {
    std::vector<std::int32_t> shift(points.dimensions);
    shift[vector] = greatest_shift;
    for (int axis = 0; axis < points.dimensions; ++axis) {
      shift_size += std::abs(lattice.offset(shift.data(), axis));
    }
  }
}

double WrappedTree::slack(std::span<const double> box, double reach) const {
  constexpr double wrapping_error = 1e-14;
  const auto [least, greatest] = std::ranges::minmax(box);
  const double size = std::max({shift_size, -least, greatest});
  return lattice.periodic().empty() ? 0 : wrapping_error * (size + reach) * tree.dimensions();
}

ImageWalk::ImageWalk(const WrappedTree& space)
    : space_(space), dimensions_(space.tree.dimensions()), image_(dimensions_),
      offset_(dimensions_), moved_box_(2 * dimensions_) {}

void ImageWalk::run(std::span<const double> box, double reach, Visitor visit) {
  box_ = box;
  reach_ = reach;
  if (space_.tree.leaves() > 0) {
    try_images(0, visit);
  }
}

/// Each that can come near, along the periodic axes from this one on.
void ImageWalk::try_images(std::size_t position, Visitor visit) {
  const Lattice& lattice = space_.lattice;
  if (position == lattice.periodic().size()) {
    for (std::size_t axis = 0; axis < dimensions_; ++axis) {
      offset_[axis] = lattice.offset(image_.data(), static_cast<int>(axis));
      moved_box_[axis] = box_[axis] - offset_[axis];
      moved_box_[dimensions_ + axis] = box_[dimensions_ + axis] - offset_[axis];
    }
    return descend(0, visit);
  }
  const int along = lattice.periodic()[position];
  double least = 0;
  double greatest = 0;
  double square = 0;
  for (std::size_t axis = 0; const double dual : lattice.dual(along)) {
    least += std::min(dual * box_[axis], dual * box_[dimensions_ + axis]);
    greatest += std::max(dual * box_[axis], dual * box_[dimensions_ + axis]);
    square += dual * dual;
    ++axis;
  }
  const double margin = (reach_ * std::sqrt(square)) + 1e-6;
  const auto last = static_cast<std::int32_t>(std::floor(std::min(greatest, 1.0) + margin));
  for (image_[along] = static_cast<std::int32_t>(std::ceil(std::max(least, 0.0) - margin - 1));
       image_[along] <= last; ++image_[along]) {
    try_images(position + 1, visit);
  }
}

void ImageWalk::descend(std::int64_t index, Visitor visit) {
  const PointTree& tree = space_.tree;
  const double* least = moved_box_.data();
  const double* greatest = least + dimensions_;
  const double* other = tree.box(index);
  double square = 0;
  for (std::size_t axis = 0; axis < dimensions_; ++axis) {
    const double nearest = std::min(std::max(least[axis], other[axis]), other[dimensions_ + axis]);
    const double apart = gap(nearest, least[axis], greatest[axis]);
    square += apart * apart;
  }
  if (square > reach_ * reach_) {
    return;
  }
  if (tree.node(index).leaves > 1) {
    for (const std::int64_t child : tree.children(index)) {
      descend(child, visit);
    }
    return;
  }
  const std::int64_t leaf = tree.node(index).first_leaf;
  const PointTree::Lanes squares = squares_to_box(tree.coordinates(leaf), least, tree.dimensions());
  visit(leaf, lanes_where([&](int lane) { return squares[lane] <= reach_ * reach_; }) &
                  ((1U << tree.ids(leaf).size()) - 1));
}

} // namespace tiga::graph
