// A first pass counts each row's edges, and a second writes them, so that nothing is kept twice.

#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "base/recycling.hpp"
#include "graph/images.hpp"
#include "graph/pairs.hpp"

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
struct Space : WrappedTree {
  const Points& points;
  std::int64_t rows;
  const Cutoffs& cutoffs;
  bool exclude_self;
  bool has_wraps = std::ranges::any_of(wraps, [](std::int32_t cells) { return cells != 0; });
};

/// Finds the edges of a leaf's rows among the images that lie near its box. It serves one thread.
///
/// Distances are taken in float32, from the box's corner and in units of its surroundings. One that
/// is too near the cutoff for that is taken again, from the points as they were given.
class LeafSearch {
public:
  /// A bit for each candidate.
  using Hits = std::span<const std::uint64_t>;

  explicit LeafSearch(const Space& space)
      : space_(space), tree_(space.tree), dimensions_(tree_.dimensions()), walk_(space),
        box_(2 * dimensions_), shift_(dimensions_), columns_(dimensions_) {}

  /// Calls `take(row, hits)` for each row.
  template <class Take> void run(std::int64_t leaf, Take take) {
    if (std::ranges::min(tree_.ids(leaf)) >= space_.rows) {
      return;
    }
    find_candidates(leaf);
    for (int lane = 0; const std::uint32_t row : tree_.ids(leaf)) {
      if (const int own = lane++; row < space_.rows) {
        measure(tree_.coordinates(leaf), own);
        take(row, hits_of(row));
      }
    }
  }

  std::uint32_t source(std::size_t hit) const { return ids_[hit]; }

  /// Whether any edge of the leaf may have a shift.
  bool has_shifts() const { return space_.has_wraps || has_images_; }

  /// Of the edge from a hit to `row`, between the points as they were given.
  std::int32_t shift(std::uint32_t row, std::size_t hit, std::size_t axis) const {
    return images_[image_of_[hit] + axis] +
           (space_.has_wraps ? space_.wraps[(row * dimensions_) + axis] -
                                   space_.wraps[(ids_[hit] * dimensions_) + axis]
                             : 0);
  }

private:
  static constexpr std::size_t word_bits = 64;

  float local(double coordinate, std::size_t axis) const {
    return static_cast<float>((coordinate - box_[axis]) * scale_);
  }

  void find_candidates(std::int64_t leaf) {
    double extent = 0;
    for (std::size_t axis = 0; axis < dimensions_; ++axis) {
      const auto [least, greatest] = std::ranges::minmax(tree_.coordinates(leaf)[axis]);
      box_[axis] = least;
      box_[dimensions_ + axis] = greatest;
      extent = std::max(extent, greatest - least);
    }
    double reach = 0;
    for (const std::uint32_t row : tree_.ids(leaf)) {
      reach =
          row < space_.rows ? std::max(reach, std::ranges::max(space_.cutoffs.of_row(row))) : reach;
    }
    const double slack = space_.slack(box_, reach);
    constexpr double least_size = 1e-100;
    scale_ = 1 / std::max(extent + reach + slack, least_size);
    error_ = (slack * scale_) + (1e-6 * static_cast<double>(dimensions_));
    count_ = 0;
    images_.clear();
    has_images_ = false;
    walk_.run(box_, reach + slack, [&](std::int64_t other, unsigned near) { add(other, near); });
  }

  void add(std::int64_t leaf, unsigned near) {
    if (count_ + PointTree::lanes + word_bits > ids_.size()) {
      const std::size_t room = 2 * (count_ + PointTree::lanes + word_bits);
      std::ranges::for_each(columns_, [&](std::vector<float>& column) { column.resize(room); });
      squares_.resize(room);
      ids_.resize(room);
      image_of_.resize(room);
    }
    const std::vector<std::int32_t>& image = walk_.image();
    if (images_.empty() || !std::equal(image.rbegin(), image.rend(), images_.rbegin())) {
      images_.insert(images_.end(), image.begin(), image.end());
      has_images_ = has_images_ || std::ranges::count(image, 0) != std::ssize(image);
    }
    std::array<std::uint8_t, PointTree::lanes> lanes{};
    for (int lane = 0, taken = 0; lane < PointTree::lanes; ++lane) {
      lanes[taken] = lane;
      taken += static_cast<int>(near >> lane & 1);
    }
    // All lanes are written, since a loop of another length each time would be mispredicted.
    for (std::size_t axis = 0; axis < dimensions_; ++axis) {
      const PointTree::Lanes& coordinates = tree_.coordinates(leaf)[axis];
      const double offset = walk_.offset()[axis];
      std::ranges::transform(lanes, &columns_[axis][count_],
                             [&](int lane) { return local(coordinates[lane] + offset, axis); });
    }
    const std::span<const std::uint32_t> ids = tree_.ids(leaf);
    std::ranges::transform(lanes, &ids_[count_],
                           [&](std::size_t lane) { return ids[std::min(lane, ids.size() - 1)]; });
    std::fill_n(&image_of_[count_], PointTree::lanes, images_.size() - dimensions_);
    count_ += std::popcount(near);
  }

  void measure(const PointTree::Lanes* queries, int lane) {
    float* squares = squares_.data();
    const std::size_t count = round_up(count_, word_bits);
    for (std::size_t axis = 0; axis < dimensions_; ++axis) {
      const float* column = columns_[axis].data();
      const float own = local(queries[axis][lane], axis);
      for (std::size_t hit = 0; hit < count; ++hit) {
        squares[hit] = (axis == 0 ? 0 : squares[hit]) + ((column[hit] - own) * (column[hit] - own));
      }
    }
  }

  /// The lowest bits of some bytes.
  static std::uint64_t packed(const std::array<std::uint8_t, word_bits>& flags) {
    std::uint64_t bits = 0;
    for (std::size_t first = 0; first < word_bits; first += 8) {
      std::uint64_t eight = 0;
      std::memcpy(&eight, &flags[first], sizeof eight);
      bits |= (eight * 0x0102040810204080 >> 56) << first;
    }
    return bits;
  }

  Hits hits_of(std::uint32_t row) {
    const auto [least, greatest] = std::ranges::minmax(space_.cutoffs.of_row(row));
    const auto squared = [](double length) { return static_cast<float>(length * length); };
    const float outer = squared((greatest * scale_) + error_);
    const float inner = squared(std::max((least * scale_) - error_, 0.0));
    hits_.clear();
    for (std::size_t first = 0; first < count_; first += word_bits) {
      std::array<std::uint8_t, word_bits> is_near{};
      std::array<std::uint8_t, word_bits> is_in_doubt{};
      const float* squares = &squares_[first];
      const std::uint32_t* ids = &ids_[first];
      for (std::size_t hit = 0; hit < word_bits; ++hit) {
        is_near[hit] = squares[hit] <= outer ? 1 : 0;
        is_in_doubt[hit] = (squares[hit] >= inner ? 1 : 0) | (ids[hit] == row ? 1 : 0);
      }
      std::uint64_t word =
          packed(is_near) & ~0ULL >> (word_bits - std::min(count_ - first, word_bits));
      for (std::uint64_t doubts = word & packed(is_in_doubt); doubts != 0; doubts &= doubts - 1) {
        const int bit = std::countr_zero(doubts);
        word ^= is_edge(row, first + bit) ? 0 : 1ULL << bit;
      }
      hits_.push_back(word);
    }
    return hits_;
  }

  /// It rounds an edge and its reverse alike.
  bool is_edge(std::uint32_t row, std::size_t hit) {
    bool is_self = ids_[hit] == row;
    for (const int axis : space_.lattice.periodic()) {
      shift_[axis] = shift(row, hit, axis);
      is_self = is_self && shift_[axis] == 0;
    }
    if (is_self) {
      return !space_.exclude_self;
    }
    double square = 0;
    for (int axis = 0; axis < tree_.dimensions(); ++axis) {
      const double apart = (space_.points[ids_[hit]][axis] - space_.points[row][axis]) +
                           space_.lattice.offset(shift_.data(), axis);
      square += apart * apart;
    }
    const double cutoff = space_.cutoffs.of_edge(row, ids_[hit]);
    return square <= cutoff * cutoff;
  }

  const Space& space_;
  const PointTree& tree_;
  std::size_t dimensions_;
  ImageWalk walk_;
  std::vector<double> box_;
  double scale_ = 1;
  double error_ = 0; // of a scaled distance
  std::vector<std::int32_t> shift_;

  // The candidates. Their arrays have room for whole words of them.
  std::size_t count_ = 0;
  std::vector<std::vector<float>> columns_;
  std::vector<std::uint32_t> ids_;
  std::vector<std::uint32_t> image_of_; // where it starts in `images_`
  std::vector<std::int32_t> images_;
  bool has_images_ = false;
  std::vector<float> squares_;
  std::vector<std::uint64_t> hits_;
};

template <class Take> void for_each_row(const Space& space, Take take) {
  parallel_ranges(space.tree.leaves(), leaves_a_task, [&](std::int64_t begin, std::int64_t end) {
    LeafSearch search(space);
    for (std::int64_t leaf = begin; leaf < end; ++leaf) {
      search.run(leaf, [&](std::uint32_t row, LeafSearch::Hits hits) { take(search, row, hits); });
    }
  });
}

template <class Visit> void for_each_hit(LeafSearch::Hits hits, Visit visit) {
  for (std::size_t word = 0; word < hits.size(); ++word) {
    for (std::uint64_t bits = hits[word]; bits != 0; bits &= bits - 1) {
      visit((64 * word) + std::countr_zero(bits));
    }
  }
}

/// `spell` turns a shift into its stored form.
template <class T, class Spell>
void fill(const Space& space, const Csr& csr, T* shifts, Spell spell) {
  const int width = shifts == nullptr ? 0 : space.points.dimensions;
  for_each_row(space, [&](const LeafSearch& search, std::uint32_t row, LeafSearch::Hits hits) {
    std::uint32_t* source = csr.sources.data() + csr.row_starts[row];
    for_each_hit(hits, [&](std::size_t hit) { *source++ = search.source(hit); });
    T* shift = shifts + (csr.row_starts[row] * width);
    if (!search.has_shifts()) {
      std::fill_n(shift, csr.degree(row) * width, spell(0));
      return;
    }
    for_each_hit(hits, [&](std::size_t hit) {
      for (int axis = 0; axis < width; ++axis) {
        *shift++ = spell(search.shift(row, hit, axis));
      }
    });
  });
}

} // namespace

double greatest_cutoff(const Tensor& cutoffs) {
  return Cutoffs(cutoffs, 0).greatest();
}

Pairs within_radius(const Points& points, std::int64_t rows, const Tensor& cutoffs,
                    const Lattice& lattice, bool exclude_self) {
  const Cutoffs limits(cutoffs, points.count);
  const Space space{{points, lattice, limits.greatest()}, points, rows, limits, exclude_self};
  const bool is_periodic = !lattice.periodic().empty();
  const std::int32_t greatest = space.greatest_shift;

  Pairs pairs{{Array<std::int64_t>(rows + 1, 0), {}, points.count}};
  Csr& csr = pairs.csr;
  const DType dtype = greatest <= largest_half_integer ? DType::float16 : DType::float32;
  const std::size_t shift_bytes = is_periodic ? points.dimensions * size_of(dtype) : 0;
  std::atomic<std::int64_t> bytes = 0;
  for_each_row(space, [&](const LeafSearch&, std::uint32_t row, LeafSearch::Hits hits) {
    constexpr std::int64_t long_row = 1 << 10; // so that threads seldom meet here
    const std::int64_t count = std::transform_reduce(hits.begin(), hits.end(), std::int64_t{0},
                                                     std::plus(), std::popcount<std::uint64_t>);
    csr.row_starts[row + 1] = count;
    if (count >= long_row) {
      check_memory(bytes += count * (sizeof(std::uint32_t) + shift_bytes),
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
