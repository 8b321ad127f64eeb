#pragma once

#include <array>
#include <vector>

#include "graph/points.hpp"

namespace tiga::graph {

/// A k-d tree with median splits, so that its cost does not depend on how the points are spread.
/// Searches take a leaf of queries at a time, and a leaf's points are the lanes of a vector.
class PointTree {
public:
  static constexpr int lanes = 16;
  using Lanes = std::array<double, lanes>;

  struct Node {
    std::int64_t first_leaf = 0;
    std::int64_t leaves = 0;
    std::uint32_t least_id = 0;
  };

  explicit PointTree(const Points& points);

  int dimensions() const { return dimensions_; }
  std::int64_t leaves() const { return nodes_.empty() ? 0 : nodes_[0].leaves; }

  /// Node 0 is the root.
  const Node& node(std::int64_t index) const { return nodes_[index]; }
  std::array<std::int64_t, 2> children(std::int64_t index) const {
    return {index + 1, index + (2 * ((nodes_[index].leaves + 1) / 2))};
  }

  /// The least coordinates of a node's points, followed by the greatest.
  const double* box(std::int64_t index) const { return &boxes_[index * 2 * dimensions_]; }

  /// The numbers of a leaf's points. Only the last leaf has fewer than `lanes`.
  std::span<const std::uint32_t> ids(std::int64_t leaf) const {
    return {&ids_[leaf * lanes], std::min<std::size_t>(lanes, ids_.size() - (leaf * lanes))};
  }

  /// By axis. Spare lanes repeat the last point.
  const Lanes* coordinates(std::int64_t leaf) const { return &coordinates_[leaf * dimensions_]; }

private:
  struct Entry {
    double key;
    std::uint32_t id;
  };

  void split(std::int64_t index, const Points& points, const Array<Entry>& entries);
  void split_all_below(std::int64_t index, const Points& points, const Array<Entry>& entries);

  int dimensions_;
  std::vector<Node> nodes_;
  std::vector<double> boxes_;
  Array<std::uint32_t> ids_;
  Array<Lanes> coordinates_;
};

/// How far `value` lies outside an interval.
inline double gap(double value, double least, double greatest) {
  const double raised = value > least ? value : least;
  return value - (raised < greatest ? raised : greatest);
}

/// The squared distances of a leaf's points from a box.
inline PointTree::Lanes squares_to_box(const PointTree::Lanes* points, const double* box,
                                       int dimensions) {
  PointTree::Lanes squares{};
  for (int axis = 0; axis < dimensions; ++axis) {
    const double least = box[axis];
    const double greatest = box[dimensions + axis];
#pragma omp simd
    for (int lane = 0; lane < PointTree::lanes; ++lane) {
      const double apart = gap(points[axis][lane], least, greatest);
      squares[lane] += apart * apart;
    }
  }
  return squares;
}

/// A bit for each lane of a leaf.
template <class Test> unsigned lanes_where(Test holds) {
  unsigned bits = 0;
  for (int lane = 0; lane < PointTree::lanes; ++lane) {
    bits |= static_cast<unsigned>(holds(lane)) << lane;
  }
  return bits;
}

} // namespace tiga::graph
