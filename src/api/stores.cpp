// Graphs that come from a store, and stores that are built from graphs.

#include <fmt/ranges.h>

#include "api/connect.hpp"
#include "api/state.hpp"
#include "base/disk.hpp"
#include "base/rows.hpp"
#include "storage/field_file.hpp"
#include "storage/shared_file.hpp"
#include "storage/store/edge_sorter.hpp"
#include "storage/store/prepared_layout.hpp"
#include "storage/store/stored_graph.hpp"
#include "tiga/files.hpp"

namespace tiga {
namespace {

using storage::Draft;
using storage::Store;

std::unique_ptr<comm::Communicator> job_of_this_rank() {
  RuntimeOptions options;
  options.transport = "local";
  return api::connect(options);
}

Store open_as_read(const std::string& name, const ReadOptions& options) {
  if (options.undirected || options.names || options.header || !options.columns.empty() ||
      !options.vertices.empty() || !options.format.empty()) {
    reject(
        "{} is a store, which is read as it was converted; options for reading belong to convert",
        name);
  }
  return storage::open_store(name);
}

GraphOrigin origin_of(const Store& store) {
  const std::string& source = store.manifest.description;
  GraphOrigin origin{fmt::format("store{}{}{}",
                                 storage::prepared_layout(store) ? " with a prepared layout" : "",
                                 source.empty() ? "" : ", from ", source),
                     storage::weights_among(store.fields()).has_value()};
  for (const storage::Manifest::Field& field : store.manifest.fields) {
    origin.fields.push_back(fmt::format(
        "{}.{} {} {}", storage::field_role_names.at(static_cast<std::size_t>(field.role)),
        field.name, storage::dtype_name(field.type), storage::stored_shape(field.type)));
  }
  return origin;
}

/// Whether preparing and running it in memory stays within the budget, by a generous estimate.
bool fits_whole(comm::Communicator& comm, const partition::LocalGraph& part,
                const std::vector<storage::StoredField>& fields, std::size_t bytes_per_vertex) {
  for (const storage::StoredField& field : fields) {
    const std::size_t as_float64 =
        row_bytes_of(field.values) / size_of(field.values.dtype()) * sizeof(double);
    bytes_per_vertex =
        std::max(bytes_per_vertex, field.role == storage::FieldRole::src ? as_float64 : 0);
  }
  const std::size_t ghosts =
      comm.size() == 1 ? 0 : std::min(part.edges(), part.sources.ownership().total());
  const std::size_t vertices = std::max(part.rows(), part.owned_sources()) + ghosts;
  const std::size_t bytes = (48 * part.edges()) + ((128 + (4 * bytes_per_vertex)) * vertices);
  return comm::all_reduce<std::int32_t>(comm, bytes <= room_in(Tier::ram), Fold::min) != 0;
}

/// Unless `is_paged` is given, the runtime's budget decides.
Graph graph_from(const std::shared_ptr<api::RuntimeState>& runtime, const Store& store,
                 const ReadOptions& options, const GraphOrigin& origin,
                 std::optional<bool> is_paged) {
  comm::Communicator& comm = runtime->comm;
  partition::LocalGraph part = storage::paged_part(comm, store, options.partition);
  std::vector<storage::StoredField> fields;
  std::optional<storage::VertexNames> names;
  comm::agree(comm, [&] {
    fields = storage::fields_of(store, part, comm.rank());
    names = store.names();
  });
  const std::optional<Buffer> weights =
      options.keep_weights ? storage::weights_among(fields) : std::nullopt;
  const bool pages =
      is_paged ? *is_paged
               : runtime->budget && !fits_whole(comm, part, fields, options.bytes_per_vertex);
  comm::agree(comm, [&] {
    if (pages && options.partition == Partition::locality && comm.size() > 1) {
      reject("{} is paged from disk, so it is split in ranges and not by locality", store.name);
    }
    if (!pages && weights) {
      part.weights = read_array<double>(*weights);
    }
  });
  if (!pages) {
    storage::load_rows(comm, part);
  }
  const bool is_range =
      options.partition == Partition::edges || options.partition == Partition::entities;
  Graph graph = api::placed_by(pages && !is_range ? Partition::work : options.partition, runtime,
                               std::move(part), origin);
  api::GraphState& state = *graph.state();
  state.fields = std::move(fields);
  state.paged_weights = pages ? weights : std::nullopt;
  state.names = names ? std::make_shared<storage::VertexNames>(*names) : nullptr;
  return graph;
}

Converted build(api::RuntimeState& runtime, const std::string& graph, const std::string& path,
                const ReadOptions& options, const std::map<std::string, std::string>& fields) {
  Draft draft(path);
  const std::unique_ptr<comm::Communicator> alone = job_of_this_rank();
  Converted converted;
  std::vector<storage::StoredField> older;
  if (storage::names_a_store(graph)) {
    const Store store = open_as_read(graph, options);
    draft.add_rows_of(store);
    older = store.fields();
  } else {
    converted.warnings =
        storage::sort_into_store(*alone, options, runtime.progress, graph, draft).origin.warnings;
  }
  const storage::Manifest& manifest = draft.store.manifest;
  for (const auto& [name, file] : fields) {
    const std::optional<storage::VertexNames> names = draft.store.names();
    const auto sources = partition::VertexSet::of(*alone, draft.store.ids(0, manifest.sources));
    draft.add_field({storage::FieldRole::src, name,
                     storage::read_field(*alone, sources, names ? &*names : nullptr, file)});
  }
  for (const storage::StoredField& field : older) {
    draft.add_field(field);
  }
  storage::add_prepared_layout(draft, runtime.progress);
  if (runtime.progress) {
    runtime.progress("writing", 0, 0);
  }
  draft.commit();
  return {manifest.destinations, manifest.edges, manifest.prepared_version != 0,
          converted.warnings};
}

} // namespace

Graph api::paged_graph(const std::shared_ptr<RuntimeState>& runtime, const Store& store,
                       Partition partition) {
  return graph_from(runtime, store, {.partition = partition}, origin_of(store), true);
}

Graph api::loaded_graph(const std::shared_ptr<RuntimeState>& runtime, const Store& store) {
  return graph_from(runtime, store, {}, origin_of(store), false);
}

Graph api::read_through_store(const std::shared_ptr<RuntimeState>& runtime, const std::string& name,
                              const ReadOptions& options) {
  comm::Communicator& comm = runtime->comm;
  Draft draft;
  Store& store = draft.store;
  GraphOrigin origin;
  comm::agree(comm, [&] {
    if (storage::names_a_store(name)) {
      store = open_as_read(name, options);
      origin = origin_of(store);
    } else {
      storage::refuse_shared_pipe(comm, name);
      store.name = name;
      origin =
          storage::sort_into_store(*job_of_this_rank(), options, runtime->progress, name, draft)
              .origin;
    }
    if (store.manifest.destinations == 0) {
      reject("{} has no vertices", name);
    }
  });
  if (comm.size() > 1) {
    comm::require_same(comm, fmt::format("the content of {}", name), store.sample());
  }
  return graph_from(runtime, store, options, origin, std::nullopt);
}

Converted convert(Runtime& runtime, const std::string& graph, const std::string& path,
                  const ReadOptions& options, const std::map<std::string, std::string>& fields) {
  api::RuntimeState& state = *runtime.state();
  return state.collective("convert", [&] {
    Converted converted;
    comm::agree(state.comm, [&] {
      if (path.empty()) {
        reject("the path of the store is empty");
      }
      if (state.comm.rank() == 0) {
        converted = build(state, graph, path, options, fields);
      }
    });
    converted.vertices = comm::all_reduce(state.comm, converted.vertices, Fold::max);
    converted.edges = comm::all_reduce(state.comm, converted.edges, Fold::max);
    converted.is_prepared =
        comm::all_reduce<std::int32_t>(state.comm, converted.is_prepared, Fold::max) != 0;
    return converted;
  });
}

} // namespace tiga
