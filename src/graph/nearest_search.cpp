// A leaf of queries goes down the tree together. In many dimensions nothing is pruned, and that is
// brute force in tiles.

#include <bit>
#include <limits>
#include <ranges>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "base/recycling.hpp"
#include "graph/pairs.hpp"
#include "graph/point_tree.hpp"

namespace tiga::graph {
namespace {

using Lanes = PointTree::Lanes;
constexpr int lanes = PointTree::lanes;
constexpr std::int64_t most_kept_sorted = 64;

struct Neighbour {
  double square = std::numeric_limits<double>::infinity();
  std::uint32_t id = std::numeric_limits<std::uint32_t>::max();

  bool operator<(const Neighbour& other) const {
    // Squares are not negative, so their bits have their order. It compiles to no branch.
    return std::bit_cast<std::uint64_t>(square) <
           std::bit_cast<std::uint64_t>(other.square) + (id < other.id ? 1 : 0);
  }
};

/// It serves one thread.
class GroupSearch {
public:
  GroupSearch(const PointTree& tree, std::int64_t k, bool exclude_self)
      : tree_(tree), k_(k), exclude_self_(exclude_self), best_(lanes * k) {}

  void run(const PointTree& queries, std::int64_t leaf, std::uint32_t* sources) {
    queries_ = queries.coordinates(leaf);
    rows_ = queries.ids(leaf);
    std::ranges::fill(best_, Neighbour());
    limits_.fill({});
    visit(0, squares_to(0), (1U << rows_.size()) - 1);
    for (std::size_t lane = 0; lane < rows_.size(); ++lane) {
      const std::span<Neighbour> heap = best_of(lane);
      if (k_ > most_kept_sorted) {
        std::sort(heap.rbegin(), heap.rend());
      }
      std::ranges::transform(std::views::reverse(heap), sources + (rows_[lane] * k_),
                             &Neighbour::id);
    }
  }

private:
  /// A heap with the furthest on top. A small one is also sorted.
  std::span<Neighbour> best_of(std::size_t lane) { return std::span(best_).subspan(lane * k_, k_); }

  Lanes squares_to(std::int64_t index) const {
    return squares_to_box(queries_, tree_.box(index), tree_.dimensions());
  }

  /// `open` has a bit for each query that might still gain from the node, which is `squares` away.
  void visit(std::int64_t index, const Lanes& squares, unsigned open) {
    const PointTree::Node& node = tree_.node(index);
    open &= lanes_where(
        [&](int lane) { return Neighbour{squares[lane], node.least_id} < limits_[lane]; });
    if (node.leaves == 1) {
      for (; open != 0; open &= open - 1) {
        scan(node.first_leaf, std::countr_zero(open));
      }
    } else if (open != 0) {
      const std::array children = tree_.children(index);
      const std::array apart{squares_to(children[0]), squares_to(children[1])};
      const int leader = std::countr_zero(open);
      const int first = apart[1][leader] < apart[0][leader] ? 1 : 0;
      visit(children[first], apart[first], open);
      visit(children[1 - first], apart[1 - first], open);
    }
  }

  void scan(std::int64_t leaf, int query) {
    const Lanes* coordinates = tree_.coordinates(leaf);
    Lanes squares{};
    for (int axis = 0; axis < tree_.dimensions(); ++axis) {
      const double own = queries_[axis][query];
      for (int lane = 0; lane < lanes; ++lane) {
        squares[lane] += (coordinates[axis][lane] - own) * (coordinates[axis][lane] - own);
      }
    }
    const std::span<const std::uint32_t> ids = tree_.ids(leaf);
    unsigned near = lanes_where([&](int lane) { return squares[lane] <= limits_[query].square; });
    for (near &= (1U << ids.size()) - 1; near != 0; near &= near - 1) {
      const Neighbour found{squares[std::countr_zero(near)], ids[std::countr_zero(near)]};
      if (found < limits_[query] && !(exclude_self_ && found.id == rows_[query])) {
        replace_furthest(best_of(query), found);
        limits_[query] = best_of(query)[0];
      }
    }
  }

  static void replace_furthest(std::span<Neighbour> heap, Neighbour found) {
    std::size_t place = 0;
    if (std::ssize(heap) <= most_kept_sorted) {
      for (; place + 1 < heap.size() && found < heap[place + 1]; ++place) {
        heap[place] = heap[place + 1];
      }
      heap[place] = found;
      return;
    }
    for (std::size_t child = 1; child < heap.size(); child = (2 * place) + 1) {
      child += child + 1 < heap.size() && heap[child] < heap[child + 1] ? 1 : 0;
      if (heap[child] < found) {
        break;
      }
      heap[std::exchange(place, child)] = heap[child];
    }
    heap[place] = found;
  }

  const PointTree& tree_;
  std::int64_t k_;
  bool exclude_self_;
  std::vector<Neighbour> best_;
  std::array<Neighbour, lanes> limits_; // the tops of the heaps
  const Lanes* queries_ = nullptr;
  std::span<const std::uint32_t> rows_;
};

} // namespace

Pairs nearest(const Points& candidates, const std::optional<Points>& queries, std::int64_t k,
              bool exclude_self) {
  ensure(k >= 1 && k <= candidates.count - (exclude_self ? 1 : 0), "there are k candidates");
  const std::int64_t rows = queries ? queries->count : candidates.count;
  check_memory(rows * k * sizeof(std::uint32_t), "so many neighbours");
  const Csr csr{Array<std::int64_t>(rows + 1),
                Array<std::uint32_t>(recycled_buffer(rows * k * sizeof(std::uint32_t))),
                candidates.count};
  std::ranges::generate(csr.row_starts, [k, row = std::int64_t{0}]() mutable { return k * row++; });

  const PointTree tree(candidates);
  const std::optional<PointTree> others =
      queries ? std::optional(PointTree(*queries)) : std::nullopt;
  const PointTree& groups = others ? *others : tree;
  parallel_ranges(groups.leaves(), 4, [&](std::int64_t begin, std::int64_t end) {
    GroupSearch search(tree, k, exclude_self);
    for (std::int64_t leaf = begin; leaf < end; ++leaf) {
      search.run(groups, leaf, csr.sources.data());
    }
  });
  return {csr};
}

} // namespace tiga::graph
