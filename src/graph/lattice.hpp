#pragma once

#include <optional>
#include <vector>

#include "graph/points.hpp"

namespace tiga::graph {

/// The periodic cell of some points. It has a vector for each axis, which is zero for an open one.
class Lattice {
public:
  /// `cell` has a length for each axis, or the vectors as rows. A length of 0 or infinity, and a
  /// row of zeros, is an open axis. It throws an input error for a cell that is not finite, or
  /// singular.
  Lattice(const std::optional<Tensor>& cell, int dimensions);

  /// The axes that are not open.
  const std::vector<int>& periodic() const { return periodic_; }

  /// Its dot product with a point counts the cells along `axis`.
  std::span<const double> dual(int axis) const { return row(duals_, axis); }
  double cells_along(int axis, const double* point) const;

  /// Coordinate `axis` of the sum of the vectors, each taken `shift` times.
  double offset(const std::int32_t* shift, int axis) const;

  /// Moves the points into the cell, and gives for each axis of each the cells that it was away.
  Array<std::int32_t> wrap(const Points& points) const;

  /// No point is further away, and no cutoff reaches further.
  static constexpr std::int32_t most_cells = 1 << 22;

private:
  std::span<const double> row(const std::vector<double>& matrix, std::size_t index) const {
    return std::span(matrix).subspan(index * dimensions_, dimensions_);
  }
  void find_duals();

  std::size_t dimensions_;
  std::vector<int> periodic_;
  std::vector<double> vectors_;
  std::vector<double> duals_;
};

} // namespace tiga::graph
