#include "runtime/prepared_graph.hpp"

#include <cstdlib>

#include "base/disk.hpp"
#include "base/hash.hpp"
#include "base/parallel.hpp"
#include "graph/whole.hpp"
#include "runtime/paging.hpp"

namespace tiga::runtime {
namespace {

/// Of a few thousand edges with owned sources: how many more have those within half a tile of their
/// rows than further away.
std::int64_t lead_of_near_sources(const graph::Csr& csr) {
  constexpr std::int64_t samples = 4096;
  constexpr std::int64_t half_a_tile = 1 << 15;
  std::int64_t lead = 0;
  for (std::int64_t index = 0; index < std::min(samples, csr.edges()); ++index) {
    const auto edge = static_cast<std::int64_t>(mix(0, index) % csr.edges());
    if (!csr.patterns && csr.sources[edge] < csr.owned_sources) {
      lead += std::abs(csr.sources[edge] - csr.row_of(edge)) < half_a_tile ? 1 : -1;
    }
  }
  return lead;
}

Array<std::int64_t> degrees_of(const graph::Csr& csr) {
  Array<std::int64_t> degrees(csr.rows());
  parallel_ranges(degrees.size(), light_grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      degrees[row] = csr.degree(row);
    }
  });
  return degrees;
}

} // namespace

const graph::Layout& Layouts::get(const graph::Renumbering& renumbering, graph::LayoutKind kind,
                                  bool with_edge_ids, std::int64_t early_ghosts) {
  const bool banded =
      kind == graph::LayoutKind::sliced && !renumbering.moves() && lead_of_near_sources(csr_) >= 0;
  const graph::LayoutRequest request{kind, with_edge_ids, banded, early_ghosts};
  const std::pair key(renumbering.moves(), request);
  const auto found = built_.find(key);
  return found != built_.end()
             ? found->second
             : built_.emplace(key, graph::build_layout(csr_, renumbering, request)).first->second;
}

PreparedGraph::PreparedGraph(comm::Communicator& comm, partition::LocalGraph local)
    : comm_(comm), local_(std::move(local)), key_(comm.enter_call(hash_of("graph"))),
      layouts_(local_.csr), given_order_{{}, local_.halo} {}

LocalTranspose& PreparedGraph::transpose() {
  if (!transpose_) {
    const graph::Csr& csr = local_.csr;
    const graph::Csr all = graph::transposed(csr);
    transpose_ = {Layouts(graph::rows_of(all, 0, csr.owned_sources)),
                  Layouts(graph::rows_of(all, csr.owned_sources, csr.ghost_sources))};
  }
  return *transpose_;
}

Buffer PreparedGraph::in_degrees() const {
  if (local_.stored) {
    const auto differences = [stored = *local_.stored](std::int64_t first,
                                                       std::span<std::int64_t> to) {
      const Array<std::int64_t> starts = stored.read_starts(first, std::ssize(to));
      std::transform(starts.begin() + 1, starts.end(), starts.begin(), to.begin(), std::minus());
    };
    return generated<std::int64_t>(local_.rows(), differences);
  }
  return degrees_of(local_.csr).buffer();
}

const Buffer& PreparedGraph::out_degrees() {
  if (const auto& stored = local_.stored; stored && !out_degrees_) {
    out_degrees_ = stored->out_degrees.device().is_disk()
                       ? stored->out_degrees
                       : count_out_degrees(comm_, local_, *stored);
  }
  if (!out_degrees_) {
    const graph::Csr& csr = local_.csr;
    const Array<std::int64_t> uses =
        csr.patterns ? degrees_of(graph::transposed(csr)) : graph::count_source_uses(csr);
    out_degrees_ = local_.halo.fold_ghosts(comm_, uses, Fold::sum).buffer();
  }
  return *out_degrees_;
}

bool PreparedGraph::is_skewed() {
  if (!skewed_ && comm::all_reduce(comm_, lead_of_near_sources(local_.csr), Fold::sum) >= 0) {
    skewed_ = false;
  }
  if (!skewed_) {
    double squares = 0;
    for (const std::int64_t degree : Array<std::int64_t>(out_degrees())) {
      squares += static_cast<double>(degree) * static_cast<double>(degree);
    }
    // The source of a typical edge has several times as many edges as a typical source.
    const auto edges = static_cast<double>(local_.total_edges);
    const auto sources = static_cast<double>(local_.sources.ownership().total());
    skewed_ = comm::all_reduce(comm_, squares, Fold::sum) / edges > 4 * (1 + edges / sources);
  }
  return *skewed_;
}

const partition::NodeOrder& PreparedGraph::node_order(bool repeats) {
  if (!repeats || local_.bipartite || local_.stored || !is_skewed()) {
    return given_order_;
  }
  if (!degree_order_) {
    const Array<std::int64_t> owned(out_degrees());
    const Array<std::int64_t> all = local_.halo.with_ghosts(comm_, owned);
    degree_order_ = partition::order_by_degree(comm_, local_.halo, owned,
                                               all.slice(owned.size(), local_.halo.ghosts()));
  }
  return *degree_order_;
}

} // namespace tiga::runtime
