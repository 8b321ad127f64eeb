#include "tiga/files.hpp"

#include "api/state.hpp"
#include "storage/field_file.hpp"
#include "storage/result_file.hpp"

namespace tiga {

namespace {

Tensor as_dtype(const api::GraphState& state, Tensor field, DType dtype) {
  comm::agree(state.runtime->comm, [&] { field = storage::as_dtype(field, dtype); });
  return field;
}

} // namespace

Tensor read_field(const Graph& graph, const std::string& name, DType dtype) {
  api::GraphState& state = *graph.state();
  return state.runtime->collective("load", [&] {
    return as_dtype(state,
                    storage::read_field(state.runtime->comm, state.prepared.local().sources,
                                        state.names.get(), name),
                    dtype);
  });
}

std::optional<Tensor> stored_field(const Graph& graph, const std::string& name, DType dtype) {
  api::GraphState& state = *graph.state();
  return state.runtime->collective("load", [&]() -> std::optional<Tensor> {
    for (const storage::StoredField& field : state.fields) {
      if (field.role == storage::FieldRole::src && field.name == name && !field.is_complex) {
        return state.prepared.local().sources.from_id_order(as_dtype(state, field.values, dtype));
      }
    }
    return std::nullopt;
  });
}

std::optional<Tensor> stored_edge_field(const Graph& graph, const std::string& name, DType dtype) {
  api::GraphState& state = *graph.state();
  return state.runtime->collective("load", [&]() -> std::optional<Tensor> {
    if (const std::optional<Tensor> weights = graph.weights(); weights && name == "weight") {
      return as_dtype(state, *weights, dtype);
    }
    for (const storage::StoredField& field : state.fields) {
      if (field.role == storage::FieldRole::edge && field.name == name && !field.is_complex) {
        comm::agree(state.runtime->comm,
                    [&] { api::require_ranges(graph, "an edge field of a store"); });
        return as_dtype(state, field.values, dtype);
      }
    }
    return std::nullopt;
  });
}

std::string field_path(const std::string& name) {
  return storage::field_path(name);
}

void write_results(const Graph& graph, const std::string& path,
                   const std::vector<std::pair<std::string, Tensor>>& results) {
  api::GraphState& state = *graph.state();
  state.runtime->collective("write", [&] {
    if (state.runtime->progress) {
      state.runtime->progress("writing", 0, 0);
    }
    auto on_host = results;
    for (auto& [name, tensor] : on_host) {
      tensor = tensor.device().is_gpu() ? tensor.to({}) : tensor;
    }
    storage::write_results(state.runtime->comm, state.prepared.local().destinations,
                           state.names.get(), path, on_host);
  });
}

void write_text(Runtime& runtime, const std::string& path, std::string_view text) {
  runtime.state()->collective([&] { storage::write_text(runtime.state()->comm, path, text); });
}

void check_results_path(Runtime& runtime, const std::string& path) {
  runtime.state()->collective([&] { storage::check_results_path(runtime.state()->comm, path); });
}

void check_writable(Runtime& runtime, const std::string& path) {
  runtime.state()->collective([&] { storage::check_writable(runtime.state()->comm, path); });
}

} // namespace tiga
