// Stores, snapshots and budgets.

#include "base/disk.hpp"
#include "base/names.hpp"
#include "base/rows.hpp"
#include "device/memory.hpp"
#include "graph/patterns.hpp"
#include "python/bindings/bindings.hpp"
#include "runtime/page_halo.hpp"
#include "storage/store/draft.hpp"
#include "storage/store/snapshot.hpp"

namespace tiga::python {
namespace {

using storage::Draft;
using storage::FieldRole;
using storage::Store;

/// A role, a name and the values. Those of edges are in the graph's edge order.
using Field = std::tuple<std::string, std::string, Strided>;

void add_fields(Draft& draft, const std::vector<Field>& fields) {
  const graph::StoredRows rows = draft.store.rows(0, draft.store.manifest.destinations);
  for (const auto& [role_name, name, array] : fields) {
    const FieldRole role =
        enumerator_named<FieldRole>(storage::field_role_names, role_name).value_or(FieldRole::edge);
    const Tensor values = array.device.is_gpu() ? array.tensor().to({}) : array.tensor();
    const Buffer file =
        draft.add_field(role, name, {values.dtype(), values.shape(), array.is_complex});
    if (role != FieldRole::edge || rows.edge_ids.size() == 0 || file.size() == 0) {
      device::copy(file, values.buffer());
      continue;
    }
    const std::size_t bytes = row_bytes_of(values);
    const auto in_row_order = [&](std::int64_t first, std::span<std::byte> to) {
      const auto count = static_cast<std::int64_t>(to.size() / bytes);
      const IndexArray ids(read_array<std::uint32_t>(rows.edge_ids, first, count));
      std::copy_n(runtime::gathered(values.buffer(), ids, bytes, {}).data(), to.size(), to.data());
    };
    for_each_window(generated_buffer(rows.edges, bytes, in_row_order), bytes,
                    [&](std::int64_t first, const Buffer& window) {
                      device::copy(file.slice(first * bytes, window.size()), window);
                    });
  }
}

void save_graph(const Graph& graph, const std::string& path, const std::string& index_dtype,
                bool order_is_open, const Strided& ids,
                const std::optional<std::vector<std::string>>& names,
                const std::vector<Field>& fields) {
  storage::NameTable table;
  for (const std::string& name : names.value_or(std::vector<std::string>())) {
    table.number_of(name);
  }
  Job::local().use([&](Runtime& runtime) {
    Draft draft(path);
    draft.add_rows_of(graph::listed(local_part(graph).csr), to_dtype(index_dtype));
    draft.store.manifest.order_is_open = order_is_open;
    const storage::VertexNames sorted = table.of_all_ranks(runtime.state()->comm);
    draft.add_ids(Array<std::uint64_t>(ids.tensor().buffer()), names ? &sorted : nullptr);
    add_fields(draft, fields);
    draft.commit();
  });
}

void save_store(const Store& store, const std::string& path, const std::vector<Field>& fields) {
  Job::local().use([&](Runtime&) {
    Draft draft(path);
    draft.add_rows_of(store);
    add_fields(draft, fields);
    for (const storage::StoredField& field : store.fields()) {
      draft.add_field(field);
    }
    draft.commit();
  });
}

/// This rank's rows, and where its sources, destinations and edges start. As in any share, its ids
/// are the numbers of its rows.
auto take_rows(const Store& with_ids, Job& job, const std::string& how) {
  Store store = with_ids;
  store.manifest.first_id = 0;
  store.files.erase(storage::store_files::ids);
  return job.result_of([&](Runtime& runtime) {
    return runtime.state()->collective([&] {
      comm::require_same(runtime.state()->comm, "the store", store.sample());
      const Graph graph = api::paged_graph(runtime.state(), store,
                                           how == "edges" ? Partition::edges : Partition::entities);
      const partition::LocalGraph& local = local_part(graph);
      return std::pair(graph, std::tuple(local.sources.ownership().begin(runtime.rank()),
                                         local.destinations.ownership().begin(runtime.rank()),
                                         local.stored.value_or(graph::StoredRows()).first_edge));
    });
  });
}

auto read_page(const Store& store, std::int64_t begin, std::int64_t end) {
  return result_in_runtime([&](Runtime&) {
    const graph::StoredRows rows = store.rows(begin, end);
    const Array<std::int64_t> starts = rows.read_starts(0, rows.rows);
    const auto sources = read_array<std::uint32_t>(rows.sources, rows.first_edge, rows.edges);
    return std::pair(std::vector(starts.begin(), starts.end()),
                     std::vector(sources.begin(), sources.end()));
  });
}

std::vector<Field> fields_of(const Graph& graph, GpuNumber gpu) {
  std::vector<Field> fields;
  for (const auto& [role, name, values, is_complex] : graph.state()->fields) {
    fields.emplace_back(storage::field_role_names.at(static_cast<std::size_t>(role)), name,
                        Strided::of(values, is_complex, to_device(gpu)));
  }
  return fields;
}

Strided spilled(const Strided& array) {
  const auto write = [&](Runtime&) {
    const Tensor values = array.tensor();
    Tensor copy(values.dtype(), values.shape(), scratch_buffer(values.buffer().size()));
    device::copy(copy.buffer(), values.buffer());
    return copy;
  };
  return Strided::of(result_in_runtime(write), array.is_complex, array.logical_device());
}

struct Limits {
  std::shared_ptr<Budget> budget;
};

} // namespace

void bind_storage(py::module_& module) {
  bind_class<Store>(module, "Store")
      .def_static("open",
                  [](const std::string& path) {
                    return result_in_runtime([&](Runtime&) { return storage::open_store(path); });
                  })
      .def_property_readonly("index_dtype",
                             [](const Store& store) {
                               return name_of(store.manifest.has_wide_starts
                                                  ? DType::int64
                                                  : store.manifest.index_dtype);
                             })
      .def_property_readonly("order_is_open",
                             [](const Store& store) { return store.manifest.order_is_open; })
      .def("moves_edges",
           [](const Store& store) { return store.files.contains(storage::store_files::edge_ids); })
      .def("paged",
           [](const Store& store) {
             return result_in_runtime([&](Runtime& runtime) {
               return api::paged_graph(runtime.state(), store, Partition::entities);
             });
           })
      .def("whole",
           [](const Store& store) {
             return result_in_runtime(
                 [&](Runtime& runtime) { return api::loaded_graph(runtime.state(), store); });
           })
      .def("take_rows", take_rows)
      .def("page", read_page)
      .def("save", save_store);
  module.def("save_graph", save_graph);
  module.def("stored_fields", fields_of);
  module.def("spilled", spilled);
  module.def("write_snapshot", [](const std::string& path, const Strided& array,
                                  std::int64_t version, bool overwrite) {
    Job::local().use([&](Runtime&) {
      storage::write_snapshot(path, {array.tensor(), array.is_complex, version}, overwrite);
    });
  });
  module.def("open_snapshot", [](const std::string& path, GpuNumber gpu) {
    const auto [values, is_complex, version] =
        result_in_runtime([&](Runtime&) { return storage::open_snapshot(path); });
    return std::pair(Strided::of(values, is_complex, to_device(gpu)), version);
  });

  bind_class<Limits>(module, "Budget")
      .def_static("of",
                  [](const Budget::ByTier& limits, const std::string& folder) {
                    return Limits{std::make_shared<Budget>(limits, folder)};
                  })
      .def("live", [](const Limits& limits) { return limits.budget->live(); })
      .def("peak", [](const Limits& limits) { return limits.budget->peak(); });
  module.def("use_budget", [](const Limits* limits) {
    Job::budget = limits != nullptr ? limits->budget : nullptr;
  });
}

} // namespace tiga::python
