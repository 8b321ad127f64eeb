// A first pass counts each row's edges, and a second writes them, so that nothing is kept twice.

#include <atomic>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "base/recycling.hpp"
#include "graph/pairs.hpp"
#include "graph/point_tree.hpp"

namespace tiga::graph {
namespace {

constexpr std::int64_t leaves_a_task = 32;
constexpr std::int32_t largest_half_integer = 2048;

class Cutoffs {
public:
  Cutoffs(const Tensor& given, std::int64_t points) : values_(as_doubles(given)) {
    for (const double cutoff : values_) {
      if (!(cutoff >= 0) || std::isinf(cutoff)) {
        reject("the cutoff is {}, but must be finite and not negative", cutoff);
      }
      greatest_ = std::max(greatest_, cutoff);
    }
    each_row_ = given.shape().size() == 2 ? points : 1;
    stride_ = given.shape().empty() ? 0 : each_row_;
  }

  double greatest() const { return greatest_; }
  std::span<const double> of_row(std::int64_t row) const {
    return {&values_[row * stride_], static_cast<std::size_t>(each_row_)};
  }
  double of_edge(std::int64_t row, std::int64_t source) const {
    return of_row(row)[each_row_ == 1 ? 0 : source];
  }

private:
  Array<double> values_;
  double greatest_ = 0;
  std::int64_t each_row_;
  std::int64_t stride_;
};

/// What all threads read.
struct Space {
  const Points& points;
  const Cutoffs& cutoffs;
  const Lattice& lattice;
  bool exclude_self;
  Array<std::int32_t> wraps; ///< Empty without a periodic axis.
  PointTree tree;            ///< Of the points, once they are wrapped into the cell.
  double shift_size;         ///< Bounds the coordinates of the offset of any edge.
};

/// Finds the edges of a leaf's rows among the images that lie near its box. It serves one thread.
class LeafSearch {
public:
  explicit LeafSearch(const Space& space)
      : space_(space), tree_(space.tree), dimensions_(tree_.dimensions()), box_(2 * dimensions_),
        image_(dimensions_), offset_(dimensions_), shift_(dimensions_), columns_(dimensions_) {}

  /// Calls `take(row, hits)` for each row. A hit is the number of a candidate.
  template <class Take> void run(std::int64_t leaf, Take take) {
    start(leaf);
    add_images(0);
    squares_.resize(ids_.size());
    hits_.resize(ids_.size());
    for (int lane = 0; const std::uint32_t row : tree_.ids(leaf)) {
      measure(tree_.coordinates(leaf), lane++);
      take(row, hits_of(row));
    }
  }

  std::uint32_t source(std::uint32_t hit) const { return ids_[hit]; }

  /// Of the edge from a hit to `row`, between the points as they were given.
  std::int32_t shift(std::uint32_t row, std::size_t hit, std::size_t axis) const {
    return shifts_[(hit * dimensions_) + axis] + space_.wraps[(row * dimensions_) + axis];
  }

private:
  void start(std::int64_t leaf) {
    double size = space_.shift_size;
    for (std::size_t axis = 0; axis < dimensions_; ++axis) {
      const auto [least, greatest] = std::ranges::minmax(tree_.coordinates(leaf)[axis]);
      box_[axis] = least;
      box_[dimensions_ + axis] = greatest;
      size = std::max({size, -least, greatest});
      columns_[axis].clear();
    }
    reach_ = 0;
    for (const std::uint32_t row : tree_.ids(leaf)) {
      reach_ = std::max(reach_, std::ranges::max(space_.cutoffs.of_row(row)));
    }
    constexpr double wrapping_error = 1e-14;
    slack_ = space_.wraps.empty() ? 0 : wrapping_error * (size + reach_) * std::ssize(offset_);
    reach_ += slack_;
    ids_.clear();
    shifts_.clear();
  }

  /// Tries each image that can come near, along the periodic axes from this one on.
  void add_images(std::size_t position) {
    const Lattice& lattice = space_.lattice;
    if (position == lattice.periodic().size()) {
      for (std::size_t axis = 0; axis < dimensions_; ++axis) {
        offset_[axis] = lattice.offset(image_.data(), static_cast<int>(axis));
      }
      return add_below(0);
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
      add_images(position + 1);
    }
  }

  void add_below(std::int64_t index) {
    const double* other = tree_.box(index);
    double square = 0;
    for (std::size_t axis = 0; axis < dimensions_; ++axis) {
      const double apart =
          std::max({other[axis] + offset_[axis] - box_[dimensions_ + axis],
                    box_[axis] - (other[dimensions_ + axis] + offset_[axis]), 0.0});
      square += apart * apart;
    }
    if (square > reach_ * reach_) {
      return;
    }
    if (tree_.node(index).leaves == 1) {
      return add_leaf(tree_.node(index).first_leaf);
    }
    for (const std::int64_t child : tree_.children(index)) {
      add_below(child);
    }
  }

  void add_leaf(std::int64_t leaf) {
    const PointTree::Lanes* coordinates = tree_.coordinates(leaf);
    PointTree::Lanes squares{};
    for (std::size_t axis = 0; axis < dimensions_; ++axis) {
      const double offset = offset_[axis];
      const double least = box_[axis];
      const double greatest = box_[dimensions_ + axis];
      for (int lane = 0; lane < PointTree::lanes; ++lane) {
        const double apart = gap(coordinates[axis][lane] + offset, least, greatest);
        squares[lane] += apart * apart;
      }
    }
    const std::span<const std::uint32_t> ids = tree_.ids(leaf);
    std::array<int, PointTree::lanes> near{};
    std::size_t count = 0;
    for (int lane = 0; lane < std::ssize(ids); ++lane) {
      near[count] = lane;
      count += squares[lane] <= reach_ * reach_ ? 1 : 0;
    }
    for (const int lane : std::span(near).first(count)) {
      ids_.push_back(ids[lane]);
      for (std::size_t axis = 0; axis < dimensions_; ++axis) {
        columns_[axis].push_back(coordinates[axis][lane] + offset_[axis]);
        if (!space_.wraps.empty()) {
          shifts_.push_back(image_[axis] - space_.wraps[(ids[lane] * dimensions_) + axis]);
        }
      }
    }
  }

  void measure(const PointTree::Lanes* queries, int lane) {
    double* squares = squares_.data();
    const std::size_t count = squares_.size();
    std::fill_n(squares, count, 0);
    for (std::size_t axis = 0; axis < dimensions_; ++axis) {
      const double* column = columns_[axis].data();
      const double own = queries[axis][lane];
      for (std::size_t hit = 0; hit < count; ++hit) {
        squares[hit] += (column[hit] - own) * (column[hit] - own);
      }
    }
  }

  /// Wrapping rounds, so a distance near the cutoff, or near zero, is taken again by `is_edge`.
  std::span<const std::uint32_t> hits_of(std::uint32_t row) {
    const auto [least, greatest] = std::ranges::minmax(space_.cutoffs.of_row(row));
    const double outer = (greatest + slack_) * (greatest + slack_);
    const double inner = std::max(least - slack_, 0.0) * std::max(least - slack_, 0.0);
    const double* squares = squares_.data();
    std::uint32_t* hits = hits_.data();
    std::size_t count = 0;
    for (std::uint32_t hit = 0, end = squares_.size(); hit < end; ++hit) {
      hits[count] = hit;
      count += squares[hit] <= outer ? 1 : 0;
    }
    return {hits, std::remove_if(hits, hits + count, [&](std::uint32_t hit) {
              return (squares[hit] >= inner || ids_[hit] == row) && !is_edge(row, hit);
            })};
  }

  /// It rounds an edge and its reverse alike.
  bool is_edge(std::uint32_t row, std::uint32_t hit) {
    bool is_self = ids_[hit] == row;
    for (const int axis : space_.lattice.periodic()) {
      shift_[axis] = shift(row, hit, axis);
      is_self = is_self && shift_[axis] == 0;
    }
    double square = 0;
    for (int axis = 0; axis < tree_.dimensions(); ++axis) {
      const double apart = (space_.points[ids_[hit]][axis] - space_.points[row][axis]) +
                           space_.lattice.offset(shift_.data(), axis);
      square += apart * apart;
    }
    const double cutoff = space_.cutoffs.of_edge(row, ids_[hit]);
    return square <= cutoff * cutoff && !(is_self && space_.exclude_self);
  }

  const Space& space_;
  const PointTree& tree_;
  std::size_t dimensions_;
  std::vector<double> box_;
  double reach_ = 0;
  double slack_ = 0;
  std::vector<std::int32_t> image_;
  std::vector<double> offset_; // of that image
  std::vector<std::int32_t> shift_;

  // The candidates.
  std::vector<std::vector<double>> columns_;
  std::vector<std::uint32_t> ids_;
  std::vector<std::int32_t> shifts_;
  std::vector<double> squares_;
  std::vector<std::uint32_t> hits_;
};

template <class Take> void for_each_row(const Space& space, Take take) {
  parallel_ranges(space.tree.leaves(), leaves_a_task, [&](std::int64_t begin, std::int64_t end) {
    LeafSearch search(space);
    for (std::int64_t leaf = begin; leaf < end; ++leaf) {
      search.run(leaf, [&](std::uint32_t row, auto hits) { take(search, row, hits); });
    }
  });
}

/// A bound on every shift. It throws an input error for a cutoff that spans too many cells.
std::int32_t greatest_shift(const Lattice& lattice, const Array<std::int32_t>& wraps,
                            double cutoff) {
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

double shift_size(const Lattice& lattice, int dimensions, std::int32_t greatest) {
  double size = 0;
  for (const int vector : lattice.periodic()) {
    std::vector<std::int32_t> shift(dimensions);
    shift[vector] = greatest;
    for (int axis = 0; axis < dimensions; ++axis) {
      size += std::abs(lattice.offset(shift.data(), axis));
    }
  }
  return size;
}

/// `spell` turns a shift into its stored form.
template <class T, class Spell>
void fill(const Space& space, const Csr& csr, T* shifts, Spell spell) {
  const int width = shifts == nullptr ? 0 : space.points.dimensions;
  for_each_row(space, [&](const LeafSearch& search, std::uint32_t row, auto hits) {
    std::uint32_t* source = csr.sources.data() + csr.row_starts[row];
    T* shift = shifts + (csr.row_starts[row] * width);
    for (const std::uint32_t hit : hits) {
      *source++ = search.source(hit);
      for (int axis = 0; axis < width; ++axis) {
        *shift++ = spell(search.shift(row, hit, axis));
      }
    }
  });
}

} // namespace

Pairs within_radius(const Points& points, const Tensor& cutoffs, const Lattice& lattice,
                    bool exclude_self) {
  const Cutoffs limits(cutoffs, points.count);
  const bool is_periodic = !lattice.periodic().empty();
  Points wrapped = points;
  Array<std::int32_t> wraps;
  if (is_periodic) {
    wrapped.coordinates = Array<double>::copy_of(points.coordinates);
    wraps = lattice.wrap(wrapped);
  }
  const std::int32_t greatest = greatest_shift(lattice, wraps, limits.greatest());
  const Space space{points,
                    limits,
                    lattice,
                    exclude_self,
                    wraps,
                    PointTree(wrapped),
                    shift_size(lattice, points.dimensions, greatest)};

  Pairs pairs{{Array<std::int64_t>(points.count + 1, 0), {}, points.count}};
  Csr& csr = pairs.csr;
  const DType dtype = greatest <= largest_half_integer ? DType::float16 : DType::float32;
  const std::size_t shift_bytes = is_periodic ? points.dimensions * size_of(dtype) : 0;
  std::atomic<std::int64_t> bytes = 0;
  for_each_row(space, [&](const LeafSearch&, std::uint32_t row, auto hits) {
    constexpr std::int64_t long_row = 1 << 10; // so that threads seldom meet here
    if ((csr.row_starts[row + 1] = std::ssize(hits)) >= long_row) {
      check_memory(bytes += hits.size() * (sizeof(std::uint32_t) + shift_bytes),
                   "the edges within this cutoff");
    }
  });
  std::partial_sum(csr.row_starts.begin(), csr.row_starts.end(), csr.row_starts.begin());
  const std::int64_t edges = csr.row_starts.back();
  check_memory(edges * (sizeof(std::uint32_t) + shift_bytes), "the edges within this cutoff");

  csr.sources = Array<std::uint32_t>(recycled_buffer(edges * sizeof(std::uint32_t)));
  const Buffer shifts = is_periodic ? recycled_buffer(edges * shift_bytes) : Buffer();
  if (dtype == DType::float16) {
    std::vector<Float16> halves;
    for (std::int32_t shift = -greatest; shift <= greatest; ++shift) {
      halves.emplace_back(static_cast<float>(shift));
    }
    fill(space, csr, Array<Float16>(shifts).data(),
         [zero = &halves[greatest]](std::int32_t shift) { return zero[shift]; });
  } else {
    fill(space, csr, Array<float>(shifts).data(),
         [](std::int32_t shift) { return static_cast<float>(shift); });
  }
  if (is_periodic) {
    pairs.shifts.emplace(dtype, Shape{edges, points.dimensions}, shifts);
  }
  return pairs;
}

} // namespace tiga::graph
