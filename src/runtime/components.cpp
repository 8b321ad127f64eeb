#include "runtime/components.hpp"

#include <atomic>
#include <numeric>

#include "base/disk.hpp"
#include "base/hash.hpp"
#include "base/parallel.hpp"
#include "comm/collectives.hpp"
#include "graph/patterns.hpp"
#include "runtime/page_halo.hpp"
#include "runtime/paging.hpp"

namespace tiga::runtime {
namespace {

/// Sets of nodes that any threads can join. A set's root is its first node.
class Forest {
public:
  explicit Forest(std::int64_t nodes) : parents_(nodes) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  std::uint32_t root_of(std::uint32_t node) const {
    for (std::uint32_t up = parent(node).load(relaxed); up != node;) {
      const std::uint32_t above = parent(up).load(relaxed);
      if (above != up) {
        parent(node).store(above, relaxed);
      }
      node = std::exchange(up, above);
    }
    return node;
  }

  /// Returns a root that the two had.
  std::uint32_t join(std::uint32_t one, std::uint32_t other) const {
    for (;;) {
      auto [low, high] = std::pair(root_of(one), root_of(other));
      if (low > high) {
        std::swap(low, high);
      }
      if (low == high || parent(high).compare_exchange_weak(high, low, relaxed)) {
        return low;
      }
    }
  }

  /// Joins row `r`, which is node `first_row + r`, with its sources.
  void join_rows(const Array<std::int64_t>& starts, const Array<std::uint32_t>& sources,
                 std::int64_t first_row) const {
    constexpr std::int64_t lookahead = 32;
    parallel_ranges(starts.size() - 1, 1 << 14, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t last = starts[end] - 1;
      for (std::int64_t row = begin; row < end; ++row) {
        auto root = static_cast<std::uint32_t>(first_row + row);
        for (std::int64_t edge = starts[row]; edge < starts[row + 1]; ++edge) {
          __builtin_prefetch(&parents_[sources[std::min(edge + lookahead, last)]]);
          root = parent(sources[edge]).load(relaxed) == root ? root : join(root, sources[edge]);
        }
      }
    });
  }

  /// Each node's root. It ends the joining.
  Array<std::uint32_t> roots() && {
    for (std::uint32_t& up : parents_) {
      up = parents_[up];
    }
    return parents_;
  }

private:
  static constexpr auto relaxed = std::memory_order_relaxed;

  std::atomic_ref<std::uint32_t> parent(std::uint32_t node) const {
    return std::atomic_ref(parents_[node]);
  }

  Array<std::uint32_t> parents_;
};

/// The least label that each set has been offered.
class Labels {
public:
  explicit Labels(Forest forest)
      : roots_(std::move(forest).roots()), least_(roots_.size(), INT64_MAX) {}

  std::int64_t of(std::int64_t node) const { return least_[roots_[node]]; }

  /// Returns whether that lowered it.
  bool offer(std::int64_t node, std::int64_t label) const {
    std::int64_t& least = least_[roots_[node]];
    return label < std::exchange(least, std::min(least, label));
  }

  /// These are for the nodes from `first` on. take() returns whether it lowered any of `labels`.
  void offer(std::int64_t first, const Array<std::int64_t>& labels) const {
    for (const std::int64_t label : labels) {
      offer(first++, label);
    }
  }
  bool take(std::int64_t first, const Array<std::int64_t>& labels) const {
    bool lowered = false;
    for (std::int64_t& label : labels) {
      lowered |= of(first) < label;
      label = of(first++);
    }
    return lowered;
  }

private:
  Array<std::uint32_t> roots_;
  Array<std::int64_t> least_;
};

bool on_any_rank(comm::Communicator& comm, bool holds) {
  return comm::all_reduce<std::int32_t>(comm, holds, Fold::max) != 0;
}

void lower_in_memory(comm::Communicator& comm, const partition::LocalGraph& graph,
                     const Array<std::int64_t>& own) {
  const graph::Csr csr = graph::listed(graph.csr);
  const Forest forest(csr.owned_sources + csr.ghost_sources);
  forest.join_rows(csr.row_starts, csr.sources, 0);
  const Labels labels(forest);
  labels.offer(0, own);

  // The halo over the rows that are sent, so that a round takes no longer than those.
  const Array<std::uint32_t>& shared = graph.halo.send_rows;
  partition::HaloMap halo = graph.halo;
  halo.send_rows = Array<std::uint32_t>(shared.size());
  std::iota(halo.send_rows.begin(), halo.send_rows.end(), 0);
  const Array<std::int64_t> sent(shared.size());
  for (bool lowered = true; on_any_rank(comm, std::exchange(lowered, false));) {
    std::ranges::transform(shared, sent.begin(), [&](std::uint32_t row) { return labels.of(row); });
    const Array<std::int64_t> all = halo.with_ghosts(comm, sent);
    const Array<std::int64_t> ghosts = all.slice(sent.size(), halo.ghosts());
    for (std::int64_t ghost = 0; ghost < ghosts.size(); ++ghost) {
      lowered |= labels.offer(own.size() + ghost, ghosts[ghost]);
    }
    labels.take(own.size(), ghosts);
    for (std::int64_t place = 0;
         const std::int64_t label : halo.fold_ghosts(comm, all, Fold::min)) {
      lowered |= labels.offer(shared[place++], label);
    }
  }
  labels.take(0, own);
}

/// Returns whether it lowered a label. The page's sources are its first nodes, and its rows follow.
bool lower_in_page(comm::Communicator& comm, const partition::LocalGraph& graph,
                   const graph::Page& page, const Buffer& all) {
  const Array<std::uint64_t>& ids = page.source_ids;
  const auto& tables = std::get<graph::RowTables>(page.layout.tables);
  const Forest forest(ids.size() + page.rows);
  forest.join_rows(tables.starts, tables.sources, ids.size());
  const std::uint64_t first = graph.destinations.ownership().begin(comm.rank()) + page.first_row;
  for (const auto* id = std::ranges::lower_bound(ids, first);
       id != ids.end() && *id < first + page.rows; ++id) {
    forest.join(id - ids.begin(), ids.size() + (*id - first));
  }

  PageHalo halo(comm, graph.sources.ownership(), ids, hash_of("components"));
  const Array<std::int64_t> of_sources(halo.gather(all, sizeof(std::int64_t), {}));
  const auto of_rows = read_array<std::int64_t>(all, page.first_row, page.rows);
  const Labels labels(forest);
  labels.offer(0, of_sources);
  labels.offer(ids.size(), of_rows);
  const bool lowered_rows = labels.take(ids.size(), of_rows);
  const bool lowered_sources = labels.take(0, of_sources);
  if (all.device().is_disk()) {
    write_array(all, page.first_row, of_rows);
  }
  halo.fold_back(all, of_sources.buffer(), Fold::min, DType::int64, 1);
  return lowered_rows || lowered_sources;
}

} // namespace

void lower_to_components(comm::Communicator& comm, const partition::LocalGraph& graph, Trace& trace,
                         const Buffer& labels) {
  if (!graph.stored) {
    return lower_in_memory(comm, graph, Array<std::int64_t>(labels));
  }
  graph::PageRequest request{.numbering = graph::Numbering::own};
  size_pages(request, {.row = 24, .source = 32}, {}, {});
  for (bool lowered = true; on_any_rank(comm, std::exchange(lowered, false));) {
    for_each_page(comm, *graph.stored, request, trace, [&](const graph::Page& page) {
      lowered |= lower_in_page(comm, graph, page, labels);
    });
  }
}

} // namespace tiga::runtime
