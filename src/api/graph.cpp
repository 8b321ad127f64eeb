#include "tiga/graph.hpp"

#include "api/state.hpp"
#include "base/disk.hpp"
#include "base/numbers.hpp"
#include "partition/partitioner.hpp"
#include "partition/relocation.hpp"
#include "storage/graph_source.hpp"

namespace tiga {
namespace {

Graph place(const std::shared_ptr<api::RuntimeState>& runtime, storage::LoadedGraph loaded,
            Partition partition) {
  if (runtime->progress) {
    runtime->progress("partitioning", 0, 0);
  }
  Graph graph = api::placed_by(partition, runtime,
                               partition::place(runtime->comm, std::move(loaded.graph), partition),
                               std::move(loaded.origin));
  graph.state()->names =
      loaded.names ? std::make_shared<storage::VertexNames>(*loaded.names) : nullptr;
  return graph;
}

IndexArray checked_ids(std::span<const std::int64_t> ids, std::int64_t vertices,
                       std::string_view what, int rank) {
  IndexArray copy(std::ssize(ids), vertices);
  for (std::int64_t edge = 0; edge < copy.size(); ++edge) {
    if (ids[edge] < 0 || ids[edge] >= vertices) {
      reject("edge {} of rank {} has the {} {}, but ids must be from 0 to {}", edge, rank, what,
             ids[edge], vertices - 1);
    }
    copy.set(edge, ids[edge]);
  }
  return copy;
}

DegreeSummary summarize(comm::Communicator& comm, const Buffer& degrees) {
  DegreeSummary own{std::numeric_limits<std::int64_t>::max()};
  for_each_window(degrees, sizeof(std::int64_t), [&](std::int64_t, const Buffer& window) {
    for (const std::int64_t degree : Array<std::int64_t>(window)) {
      own = {std::min(own.least, degree), std::max(own.most, degree),
             own.vertices_with_none + (degree == 0 ? 1 : 0)};
    }
  });
  DegreeSummary summary{comm::all_reduce(comm, own.least, Fold::min),
                        comm::all_reduce(comm, own.most, Fold::max),
                        comm::all_reduce(comm, own.vertices_with_none, Fold::sum)};
  summary.least = std::min(summary.least, summary.most);
  return summary;
}

} // namespace

Graph api::graph_of(const std::shared_ptr<RuntimeState>& runtime, partition::LocalGraph local,
                    GraphOrigin origin) {
  return Graph(std::make_shared<GraphState>(
      GraphState{runtime, {runtime->comm, std::move(local)}, std::move(origin)}));
}

Graph api::placed_by(Partition partition, const std::shared_ptr<RuntimeState>& runtime,
                     partition::LocalGraph local, GraphOrigin origin) {
  comm::Communicator& comm = runtime->comm;
  partition = partition::resolve(comm, local, partition, comm.size());
  if (partition == Partition::locality && comm.size() > 1) {
    const partition::Parts owners = partition::assign_parts(comm, local, partition, comm.size());
    local = partition::relocate(comm, std::move(local), owners);
  }
  Graph graph = graph_of(runtime, std::move(local), std::move(origin));
  graph.state()->partition = partition;
  return graph;
}

void api::require_ranges(const Graph& graph, std::string_view what) {
  const partition::VertexSet& vertices = graph.state()->prepared.local().destinations;
  if (&vertices.in_id_order() != &vertices) {
    reject("{} needs ranks that own ranges of ids, as with --partition edges", what);
  }
}

Graph api::whole_graph(Runtime& runtime, graph::Csr csr) {
  comm::Communicator& comm = runtime.state()->comm;
  return runtime.state()->collective([&] {
    return graph_of(runtime.state(), partition::place_whole(comm, std::move(csr)), {"arrays"});
  });
}

Graph Graph::read(Runtime& runtime, const std::string& name, const ReadOptions& options) {
  api::RuntimeState& state = *runtime.state();
  return state.collective("load", [&] {
    const bool is_store = storage::names_a_store(name);
    if (comm::all_reduce<std::int32_t>(state.comm, is_store || state.budget, Fold::max) != 0) {
      return api::read_through_store(runtime.state(), name, options);
    }
    return place(runtime.state(), storage::load_graph({state.comm, options, state.progress}, name),
                 options.partition);
  });
}

Graph Graph::from_edges(Runtime& runtime, std::int64_t vertices,
                        std::span<const std::int64_t> sources,
                        std::span<const std::int64_t> destinations, std::span<const double> weights,
                        Partition partition) {
  comm::Communicator& comm = runtime.state()->comm;
  return runtime.state()->collective("load", [&] {
    comm::require_same(comm, "the number of vertices", std::to_string(vertices));
    const bool weighted = comm::all_reduce<std::int32_t>(comm, !weights.empty(), Fold::max) != 0;
    storage::LoadedGraph loaded{{{{}, weighted}, {}}, {"edges in memory", weighted}};
    comm::agree(comm, [&] {
      if (vertices < 0) {
        reject("the number of vertices is {}", vertices);
      }
      if (destinations.size() != sources.size() || (weighted && weights.size() != sources.size())) {
        reject("rank {} has {} sources, {} destinations and {} weights", comm.rank(),
               sources.size(), destinations.size(), weights.size());
      }
      loaded.graph.edges.batches = {
          {checked_ids(sources, vertices, "source", comm.rank()),
           checked_ids(destinations, vertices, "destination", comm.rank()),
           Array<double>::copy_of(weights)}};
    });
    loaded.graph.destinations = partition::VertexSet::range(comm, 0, vertices);
    return place(runtime.state(), std::move(loaded), partition);
  });
}

std::int64_t Graph::vertices() const {
  return state_->prepared.local().destinations.ownership().total();
}

std::int64_t Graph::sources() const {
  return state_->prepared.local().sources.ownership().total();
}

std::int64_t Graph::edges() const {
  return state_->prepared.local().total_edges;
}

std::span<const std::uint64_t> Graph::owned_ids() const {
  return state_->prepared.local().destinations.ids();
}

std::int64_t Graph::owned_edges() const {
  return state_->prepared.local().edges();
}

bool Graph::is_paged() const {
  return state_->prepared.local().stored.has_value();
}

bool Graph::has_names() const {
  return state_->names != nullptr;
}

std::string Graph::id_text(std::uint64_t id) const {
  if (has_names() && std::cmp_greater_equal(id, state_->names->size())) {
    reject("the graph has no vertex {}", id);
  }
  return has_names() ? std::string((*state_->names)[id]) : std::to_string(id);
}

std::optional<std::uint64_t> Graph::id_named(std::string_view text) const {
  return has_names() ? state_->names->find(text) : parse_number<std::uint64_t>(text);
}

std::int64_t Graph::ghosts() const {
  return state_->prepared.local().csr.ghost_sources;
}

std::optional<Tensor> Graph::weights() const {
  const std::optional<Array<double>>& weights = state_->prepared.local().weights;
  if (const std::optional<Buffer>& paged = state_->paged_weights) {
    return Tensor(DType::float64, {owned_edges()}, *paged);
  }
  if (!weights) {
    return std::nullopt;
  }
  return Tensor(DType::float64, {weights->size()}, weights->buffer());
}

const GraphOrigin& Graph::origin() const {
  return state_->origin;
}

Partition Graph::partition() const {
  return state_->partition;
}

Split Graph::split(int parts, Partition partition) const {
  comm::Communicator& comm = state_->runtime->comm;
  const partition::LocalGraph& local = state_->prepared.local();
  return state_->runtime->collective("split", [&] {
    comm::agree(comm, [&] {
      if (local.stored) {
        reject("a graph must fit in memory to be split, and this one is paged");
      }
      if (&local.destinations.in_id_order() != &local.destinations) {
        reject("a graph that is placed by locality cannot be split again");
      }
    });
    const Partition chosen = partition::resolve(comm, local, partition, parts);
    const partition::Parts owners = partition::assign_parts(comm, local, chosen, parts);
    return Split{chosen,
                 {DType::int32, {owners.destinations.size()}, owners.destinations.buffer()},
                 partition::measure(comm, local, owners, parts)};
  });
}

DegreeSummary Graph::in_degrees() const {
  return state_->runtime->collective(
      [&] { return summarize(state_->runtime->comm, state_->prepared.in_degrees()); });
}

DegreeSummary Graph::out_degrees() const {
  return state_->runtime->collective(
      [&] { return summarize(state_->runtime->comm, state_->prepared.out_degrees()); });
}

} // namespace tiga
