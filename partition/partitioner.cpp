#include "partition/partitioner.hpp"

#include <numeric>

#include "base/hash.hpp"

namespace tiga::partition {
namespace {

constexpr std::int64_t samples_per_rank = 1 << 16;

/// What a vertex costs, in edges. A step reads and writes a few values for each vertex.
double vertex_cost(Partition partition) {
  return partition == Partition::edges ? 1.0 / 1024 : 2.0;
}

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
Ownership cut_evenly(comm::Communicator& comm, const Array<double>& costs) {
  const auto totals = comm::all_gather(comm, std::accumulate(costs.begin(), costs.end(), 0.0));
  const double share = std::accumulate(totals.begin(), totals.end(), 0.0) / comm.size();
  double before = std::accumulate(totals.begin(), totals.begin() + comm.rank(), 0.0);
  // Counting each rank's entities one place to the right leaves the starts after a prefix sum.
  const Array<std::int64_t> starts(comm.size() + 1, 0);
  int owner = 0;
  for (const double cost : costs) {
    while (owner + 1 < comm.size() && before + (cost / 2) >= (owner + 1) * share) {
      ++owner;
    }
    ++starts[owner + 1];
    before += cost;
  }
  comm::all_reduce(comm, starts.buffer(), Buffer::allocate(starts.buffer().size()), DType::int64,
                   Fold::sum);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return Ownership({starts.begin(), starts.end()});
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
  return cut_evenly(comm, costs);
}

} // namespace tiga::partition
