#pragma once

// Finds the periodic images of points that lie near a box.

#include "base/function_ref.hpp"
#include "graph/lattice.hpp"
#include "graph/point_tree.hpp"

namespace tiga::graph {

/// Points in a tree, once they are wrapped into the cell.
struct WrappedTree {
  /// It throws an input error for a `cutoff` that spans too many cells.
  WrappedTree(const Points& points, const Lattice& cell, double cutoff);

  /// How far wrapping may have moved a distance of up to `reach` from a point in `box`.
  double slack(std::span<const double> box, double reach) const;

  const Lattice& lattice;
  Array<std::int32_t> wraps; ///< By point and axis. Empty without a periodic axis.
  PointTree tree;
  std::int32_t greatest_shift; ///< Of any edge within the cutoff.
  double shift_size = 0;       ///< Bounds the coordinates of its offset.
};

/// It serves one thread. A box is its least coordinates, followed by the greatest.
class ImageWalk {
public:
  /// Takes a leaf, and a bit for each of its points that is near at the present image.
  using Visitor = FunctionRef<void(std::int64_t leaf, unsigned near)>;

  explicit ImageWalk(const WrappedTree& space);

  /// `box` lies in the cell.
  void run(std::span<const double> box, double reach, Visitor visit);

  /// How many of each lattice vector the present image adds, and their sum.
  const std::vector<std::int32_t>& image() const { return image_; }
  const std::vector<double>& offset() const { return offset_; }

private:
  void try_images(std::size_t position, Visitor visit);
  void descend(std::int64_t index, Visitor visit);

  const WrappedTree& space_;
  std::size_t dimensions_;
  std::span<const double> box_;
  double reach_ = 0;
  std::vector<std::int32_t> image_;
  std::vector<double> offset_;
  std::vector<double> moved_box_; // less the offset
};

} // namespace tiga::graph
