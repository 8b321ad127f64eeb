#include "partition/local_graph.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "graph/id_index.hpp"
#include "graph/whole.hpp"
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

std::vector<IndexArray> with_column(std::vector<IndexArray> columns,
                                    const Array<std::uint64_t>& more) {
  columns.emplace_back(more);
  return columns;
}

/// Gives the sources that some edges name their local numbers: the owned ones, and then the ghosts.
class SourceNumbering {
public:
  /// No other id may lie between two of the `owned` ones.
  SourceNumbering(std::vector<IndexArray> columns, const Array<std::uint64_t>& owned)
      : known_(with_column(std::move(columns), owned)),
        owned_(static_cast<std::uint32_t>(owned.size())),
        below_(static_cast<std::uint32_t>(owned.empty()
                                              ? 0
                                              : std::ranges::lower_bound(known_.ids(), owned[0]) -
                                                    known_.ids().begin())) {}

  void operator()(const IndexArray& ids, std::uint32_t* numbers) const {
    known_.find_all(ids, numbers);
    const std::uint32_t owned = owned_;
    const std::uint32_t below = below_;
    for (std::uint32_t& number : std::span(numbers, below == 0 ? 0 : ids.size())) {
      number += (owned * (number < below)) - (below * (number - below < owned));
    }
  }

  /// Notes the counts in `csr`, and returns the ids of the ghosts in ascending order.
  Array<std::uint64_t> finish(graph::Csr& csr) const {
    const Array<std::uint64_t>& ids = known_.ids();
    csr.owned_sources = owned_;
    csr.ghost_sources = ids.size() - owned_;
    Array<std::uint64_t> ghosts(csr.ghost_sources);
    std::copy(ids.begin() + below_ + owned_, ids.end(),
              std::copy_n(ids.begin(), below_, ghosts.begin()));
    return ghosts;
  }

private:
  graph::IdIndex known_;
  std::uint32_t owned_;
  std::uint32_t below_; // how many ghosts have lower ids than the owned
};

/// Sorts the edges into `local.csr`, and returns the ids of its ghosts in ascending order.
Array<std::uint64_t> number_locally(graph::EdgeList edges, LocalGraph& local) {
  const SourceNumbering sources(edges.source_columns(), local.sources.ids());
  const graph::IdIndex rows({IndexArray(local.destinations.ids())});
  const bool weighted = edges.weighted;
  Array<double> weights = graph::sort_into_rows(
      std::move(edges), rows.ids().size(),
      [&](const IndexArray& given, std::uint32_t* numbers) { rows.find_all(given, numbers); },
      sources, local.csr);
  if (weighted) {
    local.weights = std::move(weights);
  }
  return sources.finish(local.csr);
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

void link_sources(comm::Communicator& comm, LocalGraph& local, const IndexArray& entities) {
  const Ownership& ownership = local.sources.ownership();
  Array<std::uint64_t> ghosts;
  comm::agree(comm, [&] {
    const Array<std::uint64_t> owned(ownership.count(comm.rank()));
    std::iota(owned.begin(), owned.end(), ownership.begin(comm.rank()));
    const SourceNumbering sources({entities}, owned);
    local.csr.sources = Array<std::uint32_t>(entities.size());
    parallel_ranges(entities.size(), light_grain, [&](std::int64_t begin, std::int64_t end) {
      sources(entities.slice(begin, end - begin), local.csr.sources.data() + begin);
    });
    ghosts = sources.finish(local.csr);
  });
  local.total_edges = comm::all_reduce(comm, entities.size(), Fold::sum);
  local.halo = HaloMap::request(comm, ownership, Array<std::int64_t>(ghosts.buffer()));
}

LocalGraph join_rows(comm::Communicator& comm, const Tensor& row_starts, const Tensor& ids,
                     std::optional<std::int64_t> sources) {
  comm::require_same(comm, "the number of sources", std::to_string(sources.value_or(-1)));
  const auto on_each_rank = [&](FunctionRef<void()> step) {
    comm::agree(comm, [&] {
      try {
        step();
      } catch (const Error& error) {
        throw Error(error.kind(), fmt::format("on rank {}, {}", comm.rank(), error.what()));
      }
    });
  };
  LocalGraph local;
  on_each_rank([&] {
    local.csr.row_starts = graph::checked_row_starts(row_starts, element_count(ids.shape()));
  });
  std::vector<std::int64_t> starts{0};
  for (const std::int64_t rows : comm::all_gather(comm, local.csr.rows())) {
    starts.push_back(starts.back() + rows);
  }
  const std::int64_t total = sources.value_or(starts.back());
  local.bipartite = total != starts.back();
  local.destinations = VertexSet::range(comm, 0, starts.back()).moved_to(comm, Ownership(starts));
  local.sources = local.bipartite ? VertexSet::range(comm, 0, total) : local.destinations;
  IndexArray entities;
  on_each_rank([&] { entities = graph::checked_ids(ids, total, "source"); });
  link_sources(comm, local, entities);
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

Array<std::int64_t> source_entities(comm::Communicator& comm, const LocalGraph& graph) {
  const Array<std::int64_t> owned(graph.csr.owned_sources);
  std::iota(owned.begin(), owned.end(), graph.sources.ownership().begin(comm.rank()));
  return graph.halo.with_ghosts(comm, owned);
}

std::optional<std::uint64_t> find_stranger(comm::Communicator& comm, const VertexSet& vertices,
                                           const std::vector<IndexArray>& columns) {
  const Array<std::uint64_t> ids = graph::distinct_ids(columns);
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
