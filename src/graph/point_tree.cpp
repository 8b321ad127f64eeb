#include "graph/point_tree.hpp"

#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "base/recycling.hpp"

namespace tiga::graph {

PointTree::PointTree(const Points& points) : dimensions_(points.dimensions), ids_(points.count) {
  const std::int64_t leaves = divide_up<std::int64_t>(points.count, lanes);
  if (leaves == 0) {
    return;
  }
  nodes_.resize((2 * leaves) - 1);
  nodes_[0].leaves = leaves;
  boxes_.resize(nodes_.size() * 2 * dimensions_);
  coordinates_ = Array<Lanes>(recycled_buffer(leaves * dimensions_ * sizeof(Lanes)));
  const Array<Entry> entries(recycled_buffer(points.count * sizeof(Entry)));
  for (std::uint32_t id = 0; id < points.count; ++id) {
    entries[id].id = id;
  }

  // Level by level until each thread has several subtrees, which then stay in its cache.
  constexpr std::int64_t least_shared_leaves = 256;
  std::vector<std::int64_t> level{0};
  while (std::ssize(level) < 4L * thread_count() && nodes_[level[0]].leaves > least_shared_leaves) {
    parallel_for(std::ssize(level),
                 [&](std::int64_t task, int) { split(level[task], points, entries); });
    for (const std::int64_t parent : std::exchange(level, {})) {
      std::ranges::copy(children(parent), std::back_inserter(level));
    }
  }
  parallel_for(std::ssize(level),
               [&](std::int64_t task, int) { split_all_below(level[task], points, entries); });
}

void PointTree::split_all_below(std::int64_t index, const Points& points,
                                const Array<Entry>& entries) {
  split(index, points, entries);
  if (nodes_[index].leaves > 1) {
    for (const std::int64_t child : children(index)) {
      split_all_below(child, points, entries);
    }
  }
}

void PointTree::split(std::int64_t index, const Points& points, const Array<Entry>& entries) {
  Node& node = nodes_[index];
  const std::int64_t first = node.first_leaf * lanes;
  const std::span own(&entries[first], std::min(node.leaves * lanes, points.count - first));
  double* least = &boxes_[index * 2 * dimensions_];
  double* greatest = least + dimensions_;
  std::copy_n(points[own[0].id], dimensions_, least);
  std::copy_n(points[own[0].id], dimensions_, greatest);
  node.least_id = own[0].id;
  for (const Entry& entry : own) {
    node.least_id = std::min(node.least_id, entry.id);
    for (int axis = 0; axis < dimensions_; ++axis) {
      least[axis] = std::min(least[axis], points[entry.id][axis]);
      greatest[axis] = std::max(greatest[axis], points[entry.id][axis]);
    }
  }

  if (node.leaves == 1) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const std::size_t used = std::min(lane, own.size() - 1);
      ids_[first + used] = own[used].id;
      for (int axis = 0; axis < dimensions_; ++axis) {
        coordinates_[(node.first_leaf * dimensions_) + axis][lane] = points[own[used].id][axis];
      }
    }
    return;
  }

  int widest = 0;
  for (int axis = 1; axis < dimensions_; ++axis) {
    widest = greatest[axis] - least[axis] > greatest[widest] - least[widest] ? axis : widest;
  }
  for (Entry& entry : own) {
    entry.key = points[entry.id][widest];
  }
  // Coincident points go by their numbers, so that a search can pass over the later ones.
  const std::int64_t lower = (node.leaves + 1) / 2;
  std::ranges::nth_element(own, own.begin() + (lower * lanes), [](Entry one, Entry other) {
    return one.key != other.key ? one.key < other.key : one.id < other.id;
  });
  nodes_[children(index)[0]] = {node.first_leaf, lower};
  nodes_[children(index)[1]] = {node.first_leaf + lower, node.leaves - lower};
}

} // namespace tiga::graph
