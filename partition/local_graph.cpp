#include "partition/local_graph.hpp"

#include "base/fail.hpp"
#include "graph/id_index.hpp"
#include "partition/partitioner.hpp"

namespace tiga::partition {
namespace {

void send_to_owners(comm::Communicator& comm, const VertexSet& destinations,
                    graph::EdgeList& edges) {
  if (comm.size() == 1) {
    return;
  }
  for (graph::EdgeBatch& batch : edges.batches) {
    const Grouping owners = destinations.group_by_owner(batch.destinations);
    const comm::Route route(comm, owners.counts);
    for (IndexArray* ids : {&batch.sources, &batch.destinations}) {
      if (comm::all_reduce<std::int32_t>(comm, ids->wide(), Fold::max) != 0) {
        *ids = IndexArray(ids->widened());
      }
      const std::size_t width = ids->width();
      *ids = {route.deliver(owners.arrange(ids->buffer(), width), width), width};
    }
    if (edges.weighted) {
      batch.weights = route.deliver(owners.arrange(batch.weights));
    }
  }
}

/// Sorts the edges into `local.csr`, and returns the ids of its ghosts in ascending order.
Array<std::uint64_t> number_locally(graph::EdgeList edges, LocalGraph& local) {
  const Array<std::uint64_t>& owned_ids = local.sources.ids();
  std::vector<IndexArray> columns = edges.source_columns();
  columns.emplace_back(owned_ids);
  const graph::IdIndex known(columns);
  columns.clear();
  const graph::IdIndex rows({IndexArray(local.destinations.ids())});

  // The owned ids are one stretch of the known ones, with ghosts below and above it.
  const Array<std::uint64_t>& ids = known.ids();
  const auto owned = static_cast<std::uint32_t>(owned_ids.size());
  const auto below = static_cast<std::uint32_t>(
      owned == 0 ? 0 : std::ranges::lower_bound(ids, owned_ids[0]) - ids.begin());
  const auto local_source = [&](const IndexArray& given, std::uint32_t* numbers) {
    known.find_all(given, numbers);
    for (std::uint32_t& number : std::span(numbers, below == 0 ? 0 : given.size())) {
      number += (owned * (number < below)) - (below * (number - below < owned));
    }
  };
  const bool weighted = edges.weighted;
  Array<double> weights = graph::sort_into_rows(
      std::move(edges), rows.ids().size(),
      [&](const IndexArray& given, std::uint32_t* numbers) { rows.find_all(given, numbers); },
      local_source, local.csr);
  if (weighted) {
    local.weights = std::move(weights);
  }
  local.csr.owned_sources = owned;
  local.csr.ghost_sources = ids.size() - owned;

  Array<std::uint64_t> ghosts(local.csr.ghost_sources);
  std::copy(ids.begin() + below + owned, ids.end(),
            std::copy_n(ids.begin(), below, ghosts.begin()));
  return ghosts;
}

} // namespace

LocalGraph place(comm::Communicator& comm, UnplacedGraph graph, Partition partition) {
  LocalGraph local;
  local.total_edges = comm::all_reduce(comm, graph.edges.size(), Fold::sum);
  local.destinations = graph.destinations.moved_to(
      comm, choose_owners(comm, graph.destinations, graph.edges, partition));
  graph.destinations = {};
  local.bipartite = graph.sources.has_value();
  local.sources = graph.sources.value_or(local.destinations);

  send_to_owners(comm, local.destinations, graph.edges);
  Array<std::uint64_t> ghost_ids;
  comm::agree(comm, [&] { ghost_ids = number_locally(std::move(graph.edges), local); });
  local.halo =
      HaloMap::request(comm, local.sources.ownership(), local.sources.look_up(comm, ghost_ids));
  return local;
}

LocalGraph place_whole(comm::Communicator& comm, graph::Csr csr) {
  ensure(comm.size() == 1 && csr.ghost_sources == 0, "a whole graph belongs to a job of one rank");
  LocalGraph local;
  local.destinations = VertexSet::range(comm, 0, csr.rows());
  local.bipartite = csr.owned_sources != csr.rows();
  local.sources =
      local.bipartite ? VertexSet::range(comm, 0, csr.owned_sources) : local.destinations;
  local.total_edges = csr.edges();
  local.csr = std::move(csr);
  return local;
}

std::optional<std::uint64_t> find_stranger(comm::Communicator& comm, const VertexSet& vertices,
                                           const std::vector<IndexArray>& columns) {
  const Array<std::uint64_t> ids = graph::IdIndex(columns).ids();
  const Array<std::int64_t> entities = vertices.look_up(comm, ids);
  const std::int64_t index = std::ranges::find(entities, -1) - entities.begin();
  std::optional<std::uint64_t> smallest;
  for (const std::optional<std::uint64_t>& stranger :
       comm::all_gather(comm, index < ids.size() ? std::optional(ids[index]) : std::nullopt)) {
    smallest = stranger && (!smallest || *stranger < *smallest) ? stranger : smallest;
  }
  return smallest;
}

} // namespace tiga::partition
