#include <numeric>

#include "base/hash.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "partition/locality.hpp"

namespace tiga::partition {
namespace {

constexpr std::int32_t unlabelled = -1;

/// Labels each `stride`-th vertex, at varying places, with numbers from `first` on.
Array<std::int32_t> seeds_of(const VertexSet& vertices, int rank, std::int64_t stride,
                             std::int64_t first) {
  const Array<std::int32_t> labels(vertices.ids().size());
  for (std::int64_t vertex = 0; vertex < labels.size(); ++vertex) {
    const auto [stretch, place] = std::div(vertices.ownership().begin(rank) + vertex, stride);
    labels[vertex] = std::cmp_equal(mix(2, stretch) % stride, place)
                         ? static_cast<std::int32_t>(first + stretch)
                         : unlabelled;
  }
  return labels;
}

Clusters seeded(comm::Communicator& comm, const LocalGraph& graph, std::int64_t stride) {
  const auto count_of = [&](const VertexSet& set) {
    return divide_up(set.ownership().total(), stride);
  };
  const std::int64_t of_rows = count_of(graph.destinations);
  const Array<std::int32_t> labels = seeds_of(graph.destinations, comm.rank(), stride, 0);
  return {
      {labels, graph.bipartite ? seeds_of(graph.sources, comm.rank(), stride, of_rows) : labels},
      static_cast<std::int32_t>(of_rows + (graph.bipartite ? count_of(graph.sources) : 0))};
}

/// Each row without a label takes that of one of its sources. Returns the rows that did.
std::vector<std::uint32_t> pull_labels(comm::Communicator& comm, const LocalGraph& graph,
                                       const Parts& labels, std::vector<std::uint32_t>& waiting) {
  const Array<std::int32_t> of_source = graph.halo.with_ghosts(comm, labels.sources);
  parallel_ranges(std::ssize(waiting), light_grain / 16, [&](std::int64_t begin, std::int64_t end) {
    for (const std::uint32_t row : std::span(waiting).subspan(begin, end - begin)) {
      std::int32_t& label = labels.destinations[row];
      const std::span<const std::uint32_t> sources = graph.csr.sources_of(row);
      // Rows start at different edges, or the first of each would be favoured.
      std::size_t edge = sources.empty() ? 0 : mix(3, row) % sources.size();
      for (std::size_t left = sources.size(); label == unlabelled && left > 0; --left) {
        label = of_source[sources[edge]];
        edge = edge + 1 == sources.size() ? 0 : edge + 1;
      }
    }
  });
  const auto has_label = [&](std::uint32_t row) { return labels.destinations[row] != unlabelled; };
  std::vector<std::uint32_t> rows;
  std::ranges::copy_if(waiting, std::back_inserter(rows), has_label);
  std::erase_if(waiting, has_label);
  return rows;
}

/// The `rows` offer their labels to their sources, for graphs whose edges run one way only.
std::int64_t push_labels(comm::Communicator& comm, const LocalGraph& graph, const Parts& labels,
                         const std::vector<std::uint32_t>& rows) {
  const graph::Csr& csr = graph.csr;
  const Array<std::int32_t> offers(csr.owned_sources + csr.ghost_sources, unlabelled);
  for (const std::uint32_t row : rows) {
    for (const std::uint32_t source : csr.sources_of(row)) {
      offers[source] = labels.destinations[row];
    }
  }
  graph.halo.fold_ghosts(comm, offers, Fold::max);
  std::int64_t taken = 0;
  for (std::int64_t source = 0; source < csr.owned_sources; ++source) {
    if (labels.sources[source] == unlabelled && offers[source] != unlabelled) {
      labels.sources[source] = offers[source];
      ++taken;
    }
  }
  return taken;
}

} // namespace

Clusters singletons(comm::Communicator& comm, const LocalGraph& graph) {
  return seeded(comm, graph, 1);
}

Clusters grow_clusters(comm::Communicator& comm, const LocalGraph& graph, std::int32_t count) {
  constexpr int most_rounds = 200;
  const std::int64_t vertices = graph.destinations.ownership().total() +
                                (graph.bipartite ? graph.sources.ownership().total() : 0);
  const Clusters clusters = seeded(comm, graph, divide_up<std::int64_t>(vertices, count));
  const Parts& labels = clusters.labels;
  std::vector<std::uint32_t> waiting(graph.csr.rows());
  std::iota(waiting.begin(), waiting.end(), 0);
  std::vector<std::uint32_t> silent; // rows with a label that they have not offered yet
  for (int round = 0; round < most_rounds; ++round) {
    const std::vector<std::uint32_t> reached = pull_labels(comm, graph, labels, waiting);
    silent.insert(silent.end(), reached.begin(), reached.end());
    if (comm::all_reduce(comm, std::ssize(reached), Fold::sum) > 0) {
      continue;
    }
    const std::int64_t left = std::ranges::count(labels.sources, unlabelled);
    if (comm::all_reduce(comm, left, Fold::sum) == 0 ||
        comm::all_reduce(comm, push_labels(comm, graph, labels, std::exchange(silent, {})),
                         Fold::sum) == 0) {
      break;
    }
  }
  // No seed reaches the rest, so they may go anywhere.
  for (const Array<std::int32_t>& side : {labels.destinations, labels.sources}) {
    for (std::int64_t vertex = 0; vertex < side.size(); ++vertex) {
      if (side[vertex] == unlabelled) {
        side[vertex] = static_cast<std::int32_t>(mix(comm.rank(), vertex) % clusters.count);
      }
    }
  }
  return clusters;
}

} // namespace tiga::partition
