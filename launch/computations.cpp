#include "launch/computations.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/memory.hpp"
#include "launch/run_job.hpp"
#include "launch/signals.hpp"

namespace tiga::launch {
namespace {

/// Returns whether the graph has any.
bool add_weights(const Graph& graph, Tensors& inputs) {
  const std::optional<Tensor> weights = graph.weights();
  if (weights) {
    inputs["weight"] = *weights;
  }
  return weights.has_value();
}

Tensor ids_of(const Graph& graph) {
  const std::span<const std::uint64_t> ids = graph.owned_ids();
  return {DType::int64, {std::ssize(ids)}, Buffer::copy_of(ids.data(), ids.size_bytes())};
}

Computation pagerank(const Options& options) {
  const bool to_tolerance = !options.iterations;
  Tensors inputs{
      {"damping", Tensor::scalar(options.damping)},
      {"iterations", Tensor::scalar(options.iterations.value_or(options.max_iterations))}};
  if (to_tolerance) {
    inputs["tolerance"] = Tensor::scalar(options.tolerance);
  }
  return {
      programs::pagerank({options.dtype, to_tolerance, options.deterministic}), inputs, {"rank"}};
}

Computation propagate(Runtime& runtime, const Options& options, const Graph& graph) {
  Tensors inputs{{"steps", Tensor::scalar(options.steps)}};
  std::optional<Tensor> start;
  if (!options.inputs.empty()) {
    start = read_field(graph, options.inputs.at("x"), options.dtype);
  } else if (!options.features) {
    start = stored_field(graph, "x", options.dtype);
  }
  programs::PropagateOptions chosen{.dtype = options.dtype,
                                    .weighted = add_weights(graph, inputs),
                                    .from_ones = !start,
                                    .deterministic = options.deterministic};
  if (options.features > 1) {
    chosen.features = {options.features.value_or(1)};
    runtime.agree([&] {
      constexpr std::int64_t copies = 3; // the old x, the new x and the result
      const std::int64_t rows = (copies * std::ssize(graph.owned_ids())) + graph.ghosts();
      check_memory((graph.is_paged() ? 0 : rows) * chosen.features[0] * size_of(options.dtype),
                   "so many features");
    });
  }
  if (start) {
    const Shape& shape = (inputs["x"] = *start).shape();
    chosen.features.assign(shape.begin() + 1, shape.end());
  }
  return {programs::propagate(chosen), inputs, {"x"}};
}

Computation traversal(Runtime& runtime, const Options& options, const Graph& graph) {
  const std::span<const std::uint64_t> ids = graph.owned_ids();
  const Tensor is_source(DType::boolean, {std::ssize(ids)});
  std::ranges::transform(
      ids, is_source.values<bool>().begin(),
      [source = graph.id_named(options.source)](auto id) { return id == source; });
  const std::int64_t own = std::ranges::count(is_source.values<bool>(), true);
  const auto found = runtime.all_reduce(Tensor::scalar(own), Fold::sum).at<std::int64_t>();
  runtime.agree([&] {
    if (found == 0) {
      reject("--source is {}, but the graph has no such vertex", excerpt(options.source));
    }
  });
  Tensors inputs{{"source", is_source}};
  if (options.command == Command::bfs) {
    return {programs::bfs(), inputs, {"depth"}};
  }
  const bool weighted = add_weights(graph, inputs);
  return {programs::sssp(options.dtype, weighted), inputs, {"distance"}};
}

Computation wcc(Runtime& runtime, const Graph& graph) {
  runtime.agree([&] {
    if (const auto ids = graph.owned_ids(); !ids.empty() && ids.back() > INT64_MAX) {
      reject("wcc labels a component with an int64, which the id {} does not fit", ids.back());
    }
  });
  return {programs::wcc(), {{"id", ids_of(graph)}}, {"component"}};
}

Computation cg(Runtime& runtime, const Options& options, const Graph& graph) {
  Tensors inputs{{"tolerance", Tensor::scalar(options.tolerance)},
                 {"iterations", Tensor::scalar(options.max_iterations)}};
  const std::optional<Tensor> b = options.inputs.empty()
                                      ? stored_field(graph, "b", options.dtype)
                                      : read_field(graph, options.inputs.at("b"), options.dtype);
  if (b) {
    inputs["b"] = with_item(runtime, "b", *b, {});
  }
  if (options.jacobi) {
    inputs["id"] = ids_of(graph);
  }
  const bool weighted = add_weights(graph, inputs);
  return {programs::cg({options.dtype, weighted, options.jacobi, !b, options.deterministic}),
          inputs,
          {"x"},
          {"residual"}};
}

Computation built_in(Runtime& runtime, const Options& options, const Graph& graph) {
  switch (options.command) {
  case Command::pagerank:
    return pagerank(options);
  case Command::propagate:
    return propagate(runtime, options, graph);
  case Command::wcc:
    return wcc(runtime, graph);
  case Command::cg:
    return cg(runtime, options, graph);
  default:
    return traversal(runtime, options, graph);
  }
}

Tensors execute(Runtime& runtime, const Options& options, const Graph& graph,
                const Computation& computation, Costs& costs) {
  ExecutableOptions chosen{.extents = computation.extents};
  const SignalWatch watch;
  if (!options.checkpoints.path.empty()) {
    chosen.checkpoints.emplace(options.checkpoints).poll = SignalWatch::poll;
  }
  Executable executable(runtime, computation.program, {{"graph", graph}}, options.backend, chosen);
  Tensors outputs = executable.run(computation.inputs);
  const double queued = now();
  for (auto& [name, output] : outputs) {
    output = output.device().is_gpu() ? output.to({}) : output;
  }
  costs.program = executable.statistics();
  costs.program.compute_seconds += now() - queued;
  costs.backend = executable.backend();
  costs.iterations = costs.program.steps;
  return outputs;
}

} // namespace

Results compute(Runtime& runtime, const Options& options, const std::optional<JobFile>& job,
                const Graph& graph, Costs& costs) {
  const double began = now();
  const Computation computation =
      job ? computation_of(runtime, options, *job, graph) : built_in(runtime, options, graph);
  costs.load_seconds += now() - began;
  const Tensors outputs = execute(runtime, options, graph, computation, costs);
  if (options.command == Command::pagerank && !options.iterations) {
    runtime.agree([&] {
      if (const auto change = outputs.at("change").at<double>(); !(change <= options.tolerance)) {
        fail("pagerank did not converge: step {} changed the ranks by {:g}, and the tolerance is "
             "{:g}; raise --max-iterations or --tolerance",
             costs.iterations, change, options.tolerance);
      }
    });
  }
  const auto named = [&](const std::vector<std::string>& names) {
    NamedTensors tensors;
    for (const std::string& name : names) {
      tensors.emplace_back(name, outputs.at(name));
    }
    return tensors;
  };
  return {named(computation.of_vertices), named(computation.of_graph)};
}

} // namespace tiga::launch
