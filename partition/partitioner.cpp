#include "partition/partitioner.hpp"

#include <array>
#include <numeric>
#include <set>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/module.hpp"
#include "partition/locality.hpp"

namespace tiga::partition {
namespace {

constexpr std::int64_t samples_per_rank = 1 << 16;

/// One destination from each `stride` edges, at a place that varies so that no period is favoured.
Array<std::uint64_t> sample_destinations(const graph::EdgeList& edges, std::int64_t stride) {
  std::vector<std::uint64_t> sample;
  for (const graph::EdgeBatch& batch : edges.batches) {
    for (std::int64_t first = 0; first < batch.size(); first += stride) {
      const auto edge = first + static_cast<std::int64_t>(mix(sample.size(), first) % stride);
      if (edge < batch.size()) {
        sample.push_back(batch.destinations[edge]);
      }
    }
  }
  return Array<std::uint64_t>::copy_of(sample);
}

/// Cuts the entities into ranges of equal cost. Each rank has the costs of those it holds now.
Ownership cut_evenly(comm::Communicator& comm, const Array<double>& costs, int parts) {
  const auto totals = comm::all_gather(comm, std::accumulate(costs.begin(), costs.end(), 0.0));
  const double share = std::accumulate(totals.begin(), totals.end(), 0.0) / parts;
  double before = std::accumulate(totals.begin(), totals.begin() + comm.rank(), 0.0);
  // Counting each rank's entities one place to the right leaves the starts after a prefix sum.
  const Array<std::int64_t> starts(parts + 1, 0);
  int owner = 0;
  for (const double cost : costs) {
    while (owner + 1 < parts && before + (cost / 2) >= (owner + 1) * share) {
      ++owner;
    }
    ++starts[owner + 1];
    before += cost;
  }
  comm::sum_in_place(comm, starts);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return Ownership({starts.begin(), starts.end()});
}

Array<std::int32_t> parts_in(const Ownership& ranges, const VertexSet& vertices, int rank) {
  const Array<std::int32_t> parts(vertices.ids().size());
  for (std::int64_t vertex = 0; vertex < parts.size(); ++vertex) {
    parts[vertex] = ranges.owner(vertices.ownership().begin(rank) + vertex);
  }
  return parts;
}

/// Whether neighbourhoods grow slowly, as they do in space. It walks from some vertices until it
/// has seen a few thousand. In a mesh, the last step then finds fewer than half of those; in a
/// social or a random graph it finds most, and no partition cuts few edges.
bool grows_slowly(comm::Communicator& comm, const LocalGraph& graph) {
  constexpr int walks = 7;
  constexpr int most_steps = 24;
  const Ownership& ownership = graph.destinations.ownership();
  const std::int64_t enough = std::min<std::int64_t>(16384, ownership.total() / 8);
  const Array<std::int64_t> entities = source_entities(comm, graph);
  int slow = 0;
  int fast = 0;
  for (int walk = 0; walk < walks; ++walk) {
    std::vector<std::int64_t> front{static_cast<std::int64_t>(mix(1, walk) % ownership.total())};
    std::set<std::int64_t> seen{front[0]};
    for (int step = 0; step < most_steps && !front.empty() && std::ssize(seen) < enough; ++step) {
      std::set<std::int64_t> found;
      for (const std::int64_t vertex : front) {
        const std::int64_t row = vertex - ownership.begin(comm.rank());
        const bool owned = row >= 0 && row < graph.csr.rows();
        for (std::int64_t edge = 0;
             owned && edge < graph.csr.degree(row) && std::ssize(found) < 4 * enough; ++edge) {
          found.insert(entities[graph.csr.sources[graph.csr.row_starts[row] + edge]]);
        }
      }
      front.clear();
      const std::vector own(found.begin(), found.end());
      for (const std::int64_t vertex : comm::concatenate(comm, Array<std::int64_t>::copy_of(own))) {
        if (seen.insert(vertex).second) {
          front.push_back(vertex);
        }
      }
    }
    // A walk that has run dry says nothing.
    slow += !front.empty() && 2 * front.size() < seen.size() ? 1 : 0;
    fast += 2 * front.size() >= seen.size() ? 1 : 0;
  }
  return slow > fast;
}

} // namespace

Ownership choose_owners(comm::Communicator& comm, const VertexSet& destinations,
                        const graph::EdgeList& edges, Partition partition) {
  if (partition == Partition::entities || comm.size() == 1) {
    return Ownership::even(destinations.ownership().total(), comm.size());
  }
  const std::int64_t stride = std::max<std::int64_t>(
      1, comm::all_reduce(comm, edges.size(), Fold::sum) / (samples_per_rank * comm.size()));
  const Array<std::uint64_t> sample = sample_destinations(edges, stride);
  const Grouping owners = destinations.group_by_owner(IndexArray(sample));
  const Array<double> costs(destinations.ids().size(), vertex_cost(partition));
  for (const std::uint64_t id : comm::Route(comm, owners.counts).deliver(owners.arrange(sample))) {
    if (const auto vertex = destinations.find(id)) {
      costs[*vertex] += static_cast<double>(stride);
    }
  }
  return cut_evenly(comm, costs, comm.size());
}

Partition resolve(comm::Communicator& comm, const LocalGraph& graph, Partition partition,
                  int parts) {
  constexpr std::int64_t least_vertices_a_part = 64;
  comm::agree(comm, [&] {
    if (parts < 1 || parts > most_parts) {
      reject("the number of parts is {}, but must be from 1 to {}", parts, most_parts);
    }
  });
  if (partition != Partition::automatic) {
    return partition;
  }
  const bool pays = parts > 1 && !graph.bipartite &&
                    graph.destinations.ownership().total() >= least_vertices_a_part * parts &&
                    comm::all_reduce<std::int32_t>(comm, has_module("metis"), Fold::min) != 0 &&
                    grows_slowly(comm, graph) &&
                    10 * count_cut(comm, graph, assign_parts(comm, graph, Partition::work, parts)) >
                        graph.total_edges;
  return pays ? Partition::locality : Partition::work;
}

Parts assign_parts(comm::Communicator& comm, const LocalGraph& graph, Partition partition,
                   int parts) {
  if (partition == Partition::locality && parts > 1) {
    return parts_by_locality(comm, graph, parts);
  }
  Ownership ranges = Ownership::even(graph.destinations.ownership().total(), parts);
  if (partition != Partition::entities) {
    const Array<double> costs(graph.csr.rows());
    for (std::int64_t row = 0; row < costs.size(); ++row) {
      costs[row] = vertex_cost(partition) + static_cast<double>(graph.csr.degree(row));
    }
    ranges = cut_evenly(comm, costs, parts);
  }
  const Array<std::int32_t> of_rows = parts_in(ranges, graph.destinations, comm.rank());
  const Ownership even = Ownership::even(graph.sources.ownership().total(), parts);
  return {of_rows, graph.bipartite ? parts_in(even, graph.sources, comm.rank()) : of_rows};
}

} // namespace tiga::partition

std::string_view tiga::name_of(Partition partition) {
  constexpr auto names =
      std::to_array<std::string_view>({"auto", "edges", "entities", "work", "locality"});
  return names.at(static_cast<std::size_t>(partition));
}
