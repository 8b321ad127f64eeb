#include "runtime/prepared_graph.hpp"

#include <cstdlib>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/parallel.hpp"
#include "graph/whole.hpp"
#include "runtime/halo_exchange.hpp"

namespace tiga::runtime {
namespace {

struct Sample {
  std::int64_t near = 0;
  std::int64_t far = 0;
};

/// Where the owned sources of a few thousand edges lie, relative to their rows.
Sample sample_distances(const graph::Csr& csr) {
  constexpr std::int64_t samples = 4096;
  constexpr std::int64_t half_a_tile = 1 << 15;
  Sample sample;
  for (std::int64_t index = 0; index < std::min(samples, csr.edges()); ++index) {
    const auto edge = static_cast<std::int64_t>(mix(0, index) % csr.edges());
    if (csr.sources[edge] < csr.owned_sources) {
      ++(std::abs(csr.sources[edge] - csr.row_of(edge)) < half_a_tile ? sample.near : sample.far);
    }
  }
  return sample;
}

} // namespace

PreparedGraph& PreparedGraph::transposed() {
  if (comm_.size() > 1) {
    reject("this version transposes a graph, as gradients of sources need, on one rank only");
  }
  if (!transposed_) {
    transposed_ = std::make_unique<PreparedGraph>(
        comm_, partition::place_whole(comm_, graph::transposed(local_.csr)));
  }
  return *transposed_;
}

Array<std::int64_t> PreparedGraph::in_degrees() const {
  Array<std::int64_t> degrees(local_.csr.rows());
  parallel_ranges(degrees.size(), light_grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      degrees[row] = local_.csr.degree(row);
    }
  });
  return degrees;
}

const Array<std::int64_t>& PreparedGraph::out_degrees() {
  if (!out_degrees_) {
    const graph::Csr& csr = local_.csr;
    const Array<std::int64_t> uses = graph::count_source_uses(csr);
    const Array<std::int64_t> owned = uses.slice(0, csr.owned_sources);
    add_ghosts_to_owners(comm_, local_.halo, uses.slice(owned.size(), csr.ghost_sources).buffer(),
                         owned.buffer(), DType::int64, 1);
    out_degrees_ = owned;
  }
  return *out_degrees_;
}

const GraphStatistics& PreparedGraph::statistics() {
  if (!statistics_) {
    const Sample sample = sample_distances(local_.csr);
    GraphStatistics found;
    found.banded_here = sample.near >= sample.far;
    found.banded = comm::all_reduce(comm_, sample.near - sample.far, Fold::sum) >= 0;
    if (!found.banded) {
      double squares = 0;
      for (const std::int64_t degree : out_degrees()) {
        squares += static_cast<double>(degree) * static_cast<double>(degree);
      }
      // The source of a typical edge has several times as many edges as a typical source.
      const auto edges = static_cast<double>(local_.total_edges);
      const auto sources = static_cast<double>(local_.sources.ownership().total());
      found.skewed =
          comm::all_reduce(comm_, squares, Fold::sum) / edges > 4 * (1 + edges / sources);
    }
    statistics_ = found;
  }
  return *statistics_;
}

const partition::NodeOrder& PreparedGraph::node_order(bool repeats) {
  if (!repeats || local_.bipartite || !statistics().skewed) {
    return given_order_;
  }
  if (!degree_order_) {
    const Array<std::int64_t>& degrees = out_degrees();
    const Array<std::int64_t> ghost_degrees(
        fetch_ghosts(comm_, local_.halo, degrees.buffer(), sizeof(std::int64_t)));
    degree_order_ = partition::order_by_degree(local_.halo, degrees, ghost_degrees);
  }
  return *degree_order_;
}

const graph::Layout& PreparedGraph::layout(const partition::NodeOrder& order,
                                           graph::LayoutKind kind, bool with_edge_ids) {
  const bool renumbered = &order != &given_order_;
  const bool banded = kind == graph::LayoutKind::sliced && !renumbered && statistics().banded_here;
  const graph::LayoutRequest request{kind, with_edge_ids, banded};
  auto found = layouts_.find({renumbered, request});
  if (found == layouts_.end()) {
    found = layouts_
                .emplace(std::pair(renumbered, request),
                         graph::build_layout(local_.csr, order.renumbering, request))
                .first;
  }
  return found->second;
}

} // namespace tiga::runtime
