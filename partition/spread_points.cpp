#include "partition/spread_points.hpp"

#include <bit>
#include <numeric>

#include <fmt/ranges.h>

#include "base/hash.hpp"
#include "graph/images.hpp"

namespace tiga::partition {
namespace {

using graph::Points;

/// A rank tells the others where its points are by the boxes at this depth of their tree.
constexpr int cover_depth = 6;
constexpr std::int64_t samples_a_rank = 4096;

Points checked_points(comm::Communicator& comm, const Tensor& positions) {
  comm::require_same(comm, "the positions' dtype and dimensions",
                     fmt::format("{} {}", name_of(positions.dtype()), positions.shape()[1]));
  Points points;
  comm::agree(comm, [&] { points = Points::of(positions, "position"); });
  return points;
}

/// Appends each box, followed by how far its points read.
void cover(const graph::WrappedTree& space, std::int64_t node, int depth, double cutoff,
           std::vector<double>& boxes) {
  const graph::PointTree& tree = space.tree;
  if (depth < cover_depth && tree.node(node).leaves > 1) {
    for (const std::int64_t child : tree.children(node)) {
      cover(space, child, depth + 1, cutoff, boxes);
    }
    return;
  }
  const std::span box(tree.box(node), 2L * tree.dimensions());
  boxes.insert(boxes.end(), box.begin(), box.end());
  boxes.push_back(cutoff + space.slack(box, cutoff));
}

/// In ascending order.
std::vector<std::uint32_t> points_near(const graph::WrappedTree& space,
                                       std::span<const double> boxes) {
  const std::size_t size = 2L * space.tree.dimensions();
  std::vector<std::uint16_t> near_by_leaf(space.tree.leaves());
  graph::ImageWalk walk(space);
  for (; !boxes.empty(); boxes = boxes.subspan(size + 1)) {
    walk.run(boxes.first(size), boxes[size] + space.slack(boxes.first(size), boxes[size]),
             [&](std::int64_t leaf, unsigned near) { near_by_leaf[leaf] |= near; });
  }
  std::vector<std::uint32_t> found;
  for (std::int64_t leaf = 0; leaf < space.tree.leaves(); ++leaf) {
    for (unsigned near = near_by_leaf[leaf]; near != 0; near &= near - 1) {
      found.push_back(space.tree.ids(leaf)[std::countr_zero(near)]);
    }
  }
  std::ranges::sort(found);
  return found;
}

/// The rank's own points followed by those of others that they may read, and the latter's numbers.
std::pair<Points, Array<std::int64_t>> with_neighbours(comm::Communicator& comm, const Points& own,
                                                       const graph::WrappedTree& space,
                                                       double cutoff, std::int64_t first_number) {
  std::vector<double> boxes;
  if (own.count > 0) {
    cover(space, 0, 0, cutoff, boxes);
  }
  const Array<std::int64_t> sizes = comm::all_gather(comm, std::ssize(boxes));
  const Array<double> all_boxes = comm::concatenate(comm, Array<double>::copy_of(boxes));
  std::vector<std::int64_t> counts(comm.size());
  std::vector<std::int64_t> numbers;
  std::vector<double> coordinates;
  for (std::int64_t rank = 0, first = 0; rank < comm.size(); first += sizes[rank++]) {
    for (const std::uint32_t point :
         points_near(space, all_boxes.slice(first, rank == comm.rank() ? 0 : sizes[rank]))) {
      ++counts[rank];
      numbers.push_back(first_number + point);
      coordinates.insert(coordinates.end(), own[point], own[point + 1]);
    }
  }
  const comm::Route route(comm, counts);
  const Array<double> others(
      route.deliver(Array<double>::copy_of(coordinates).buffer(), own.dimensions * sizeof(double)));
  const Points all{own.count + route.received().back(), own.dimensions,
                   Array<double>(own.coordinates.size() + others.size())};
  std::ranges::copy(others, std::ranges::copy(own.coordinates, all.coordinates.begin()).out);
  return {all, route.deliver(Array<std::int64_t>::copy_of(numbers))};
}

/// Leaves `csr` with the ghosts that it reads, of those with the `numbers`, and returns theirs.
Array<std::int64_t> keep_read_ghosts(graph::Csr& csr, const Array<std::int64_t>& numbers) {
  const std::int64_t owned = csr.rows();
  std::vector<std::uint32_t> places(numbers.size());
  for (const std::uint32_t source : csr.sources) {
    if (source >= owned) {
      places[source - owned] = 1;
    }
  }
  std::vector<std::int64_t> ghosts;
  for (std::int64_t index = 0; std::uint32_t& place : places) {
    const std::int64_t number = numbers[index++];
    if (std::exchange(place, owned + ghosts.size()) != 0) {
      ghosts.push_back(number);
    }
  }
  for (std::uint32_t& source : csr.sources) {
    source = source < owned ? source : places[source - owned];
  }
  csr.owned_sources = owned;
  csr.ghost_sources = std::ssize(ghosts);
  return Array<std::int64_t>::copy_of(ghosts);
}

/// A point, and a number that tells it from others at the same place.
struct Key {
  double coordinate;
  std::uint64_t tie;
  auto operator<=>(const Key&) const = default;
};

struct Sampled {
  const double* point;
  std::uint64_t tie;
  std::uint32_t* owner;

  Key along(int axis) const { return {point[axis], tie}; }
};

/// Bisects the ranks from `first` on, and the points where that bisects the sample.
void deal(std::span<Sampled> sample, std::span<Sampled> own, int dimensions, int first, int ranks) {
  if (ranks == 1 || sample.empty()) {
    std::ranges::for_each(own, [&](const Sampled& each) { *each.owner = first; });
    return;
  }
  const auto quantile = [&](int axis, std::int64_t numerator, std::int64_t denominator) {
    const auto nth = sample.begin() + (std::ssize(sample) * numerator / denominator);
    std::ranges::nth_element(sample, nth, {},
                             [&](const Sampled& each) { return each.along(axis); });
    return nth->along(axis);
  };
  std::vector<double> widths(dimensions); // which no outlier stretches
  for (int axis = 0; axis < dimensions; ++axis) {
    widths[axis] = quantile(axis, 9, 10).coordinate - quantile(axis, 1, 10).coordinate;
  }
  const auto axis = static_cast<int>(std::ranges::max_element(widths) - widths.begin());
  const int lower = ranks / 2;
  const Key cut = quantile(axis, lower, ranks);
  const auto below = [&](std::span<Sampled> points) {
    const auto is_below = [&](const Sampled& each) { return each.along(axis) < cut; };
    return static_cast<std::size_t>(std::ranges::partition(points, is_below).begin() -
                                    points.begin());
  };
  const std::size_t sampled = below(sample);
  const std::size_t owned = below(own);
  deal(sample.first(sampled), own.first(owned), dimensions, first, lower);
  deal(sample.subspan(sampled), own.subspan(owned), dimensions, first + lower, ranks - lower);
}

Ownership in_turn(comm::Communicator& comm, std::int64_t count) {
  const Array<std::int64_t> counts = comm::all_gather(comm, count);
  std::vector<std::int64_t> starts(comm.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
  return Ownership(starts);
}

} // namespace

SpreadPairs within_radius(comm::Communicator& comm, const Tensor& positions, const Tensor& cutoffs,
                          const std::optional<Tensor>& cell, bool exclude_self) {
  const Points own = checked_points(comm, positions);
  comm::require_same(comm, "the periodic cell",
                     fmt::format("{}", cell ? graph::as_doubles(*cell) : Array<double>()));
  std::unique_ptr<graph::Lattice> lattice;
  std::unique_ptr<graph::WrappedTree> space;
  double cutoff = 0;
  comm::agree(comm, [&] {
    cutoff = graph::greatest_cutoff(cutoffs);
    lattice = std::make_unique<graph::Lattice>(cell, own.dimensions);
    space = std::make_unique<graph::WrappedTree>(own, *lattice, cutoff);
  });
  const Ownership ownership = in_turn(comm, own.count);
  const auto near = with_neighbours(comm, own, *space, cutoff, ownership.begin(comm.rank()));
  space.reset();

  graph::Pairs pairs;
  comm::agree(comm, [&] {
    pairs = graph::within_radius(near.first, own.count, cutoffs, *lattice, exclude_self);
  });
  // All ranks must compile the same kernel.
  if (pairs.shifts && comm::all_reduce<std::int32_t>(comm, pairs.shifts->dtype() == DType::float32,
                                                     Fold::max) != 0) {
    const Tensor wide(DType::float32, pairs.shifts->shape());
    std::ranges::transform(graph::as_doubles(*pairs.shifts), wide.values<float>().begin(),
                           [](double shift) { return static_cast<float>(shift); });
    pairs.shifts = wide;
  }
  LocalGraph local;
  local.halo = HaloMap::request(comm, ownership, keep_read_ghosts(pairs.csr, near.second));
  local.sources = local.destinations =
      VertexSet::range(comm, 0, ownership.total()).moved_to(comm, ownership);
  local.csr = pairs.csr;
  local.total_edges = comm::all_reduce(comm, local.csr.edges(), Fold::sum);
  return {local, pairs.shifts};
}

Array<std::uint32_t> compact_owners(comm::Communicator& comm, const Tensor& positions) {
  const Points points = checked_points(comm, positions);
  const Ownership ownership = in_turn(comm, points.count);
  const std::int64_t one_in =
      std::max<std::int64_t>(ownership.total() / (samples_a_rank * comm.size()), 1);
  const Array<std::uint32_t> owners(points.count);
  std::vector<Sampled> own;
  std::vector<double> coordinates;
  std::vector<std::uint64_t> ties;
  for (std::int64_t point = 0; point < points.count; ++point) {
    const std::uint64_t tie = ownership.begin(comm.rank()) + point;
    own.push_back({points[point], tie, &owners[point]});
    if (mix(1, tie) % one_in == 0) {
      coordinates.insert(coordinates.end(), points[point], points[point + 1]);
      ties.push_back(tie);
    }
  }
  const Array<double> sampled = comm::concatenate(comm, Array<double>::copy_of(coordinates));
  std::vector<Sampled> sample;
  for (const std::uint64_t tie : comm::concatenate(comm, Array<std::uint64_t>::copy_of(ties))) {
    sample.push_back({sampled.data() + (sample.size() * points.dimensions), tie, nullptr});
  }
  deal(sample, own, points.dimensions, 0, comm.size());
  return owners;
}

} // namespace tiga::partition
