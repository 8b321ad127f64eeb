#include "launch/commands.hpp"

#include <filesystem>

#include <nlohmann/json.hpp>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/memory.hpp"
#include "launch/check.hpp"
#include "launch/split_report.hpp"
#include "launch/summary.hpp"
#include "tiga/tiga.hpp"

namespace tiga::launch {
namespace {

bool same_file(const std::string& one, const std::string& other) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (one.empty() || other.empty() || fs::is_other(one, ignored)) {
    return false;
  }
  const fs::path place = fs::weakly_canonical(fs::absolute(one), ignored);
  return fs::equivalent(one, other, ignored) ||
         (!place.empty() && place == fs::weakly_canonical(fs::absolute(other), ignored));
}

bool is_inside(const std::string& path, const std::string& store) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  return !path.empty() && fs::is_directory(store, ignored) && fs::exists(path, ignored) &&
         *fs::relative(path, store, ignored).concat("/").begin() != "..";
}

/// Finds out now what would otherwise fail, or destroy an input, after the computation.
void check_outputs(Runtime& runtime, const Options& options) {
  std::vector<std::string> used{options.graph, options.reading.vertices};
  // An HDF5 graph may be a group of its file.
  used.push_back(field_path(options.graph.substr(0, options.graph.rfind(":/"))));
  for (const auto& [name, file] : options.inputs) {
    used.push_back(field_path(file));
  }
  runtime.agree([&] {
    for (const std::string& output : {options.output, options.report, options.trace}) {
      for (const std::string& other : used) {
        if (runtime.rank() == 0 && (same_file(output, other) || is_inside(output, other))) {
          reject("cannot write {}: the command already reads or writes that file", output);
        }
      }
      used.push_back(output);
    }
  });
  if (!options.output.empty() && options.command != Command::convert) {
    check_results_path(runtime, options.output);
  }
  for (const std::string& path : {options.report, options.trace}) {
    if (!path.empty()) {
      check_writable(runtime, path);
    }
  }
}

Tensors execute(const Program& program, const Graph& graph, Backend backend, const Tensors& inputs,
                Costs& costs) {
  Executable executable(program, graph, backend);
  Tensors outputs = executable.run(inputs);
  const double queued = now();
  for (auto& [name, output] : outputs) {
    output = output.device().is_gpu() ? output.to({}) : output;
  }
  costs.program = executable.statistics();
  costs.program.compute_seconds += now() - queued;
  costs.backend = executable.backend();
  return outputs;
}

Tensor pagerank(Runtime& runtime, const Options& options, const Graph& graph, Costs& costs) {
  const bool to_tolerance = !options.iterations;
  costs.iterations = options.iterations.value_or(options.max_iterations);
  Tensors inputs{{"damping", Tensor::scalar(options.damping)},
                 {"iterations", Tensor::scalar(costs.iterations)}};
  if (to_tolerance) {
    inputs["tolerance"] = Tensor::scalar(options.tolerance);
  }
  const Tensors outputs =
      execute(programs::pagerank({options.dtype, to_tolerance, options.deterministic}), graph,
              options.backend, inputs, costs);
  if (to_tolerance) {
    costs.iterations = outputs.at("iterations").at<std::int64_t>();
    runtime.agree([&] {
      if (const auto change = outputs.at("change").at<double>(); !(change <= options.tolerance)) {
        fail("pagerank did not converge: step {} changed the ranks by {:g}, and the tolerance is "
             "{:g}; raise --max-iterations or --tolerance",
             costs.iterations, change, options.tolerance);
      }
    });
  }
  return outputs.at("rank");
}

Tensor propagate(Runtime& runtime, const Options& options, const Graph& graph, Costs& costs) {
  costs.iterations = options.steps;
  Tensors inputs{{"steps", Tensor::scalar(options.steps)}};
  const double began = now();
  std::optional<Tensor> start;
  if (!options.inputs.empty()) {
    start = read_field(graph, options.inputs.at("x"), options.dtype);
  } else if (!options.features) {
    start = stored_field(graph, "x", options.dtype);
  }
  costs.load_seconds += now() - began;
  programs::PropagateOptions chosen{.dtype = options.dtype,
                                    .weighted = false,
                                    .from_ones = !start,
                                    .deterministic = options.deterministic};
  if (const std::optional<Tensor> weights = graph.weights()) {
    inputs["weight"] = *weights;
    chosen.weighted = true;
  }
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
  return execute(programs::propagate(chosen), graph, options.backend, inputs, costs).at("x");
}

std::string counted(std::int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string finish(Runtime& runtime, const Options& options, const Report& report,
                   const Json& figures) {
  if (!options.trace.empty()) {
    runtime.write_trace(options.trace);
  }
  if (!options.report.empty()) {
    write_text(runtime, options.report, runtime.rank() == 0 ? report.json(figures) : "");
  }
  return options.command == Command::info ? "" : report.times();
}

std::string build_store(Runtime& runtime, const Options& options,
                        const std::function<void(const std::string&)>& warn) {
  Costs costs;
  const double began = now();
  const Converted store =
      convert(runtime, options.graph, options.output, options.reading, options.inputs);
  costs.write_seconds = now() - began;
  std::ranges::for_each(store.warnings, warn);
  if (!store.is_prepared) {
    warn("the store has no prepared layout, which needs a --memory of 16 bytes for each vertex");
  }
  return fmt::format("convert: {}, {} in {}\n", counted(store.vertices, "vertex", "vertices"),
                     counted(store.edges, "edge", "edges"), options.output) +
         finish(runtime, options, Report(runtime, {store.vertices, store.edges}, costs),
                Json::object());
}

} // namespace

std::string run_command(Runtime& runtime, const Options& options,
                        const std::function<void(const std::string&)>& warn) {
  runtime.require_same("the command or its options", options.agreement);
  if (options.backend == Backend::cuda) {
    runtime.agree([&] { runtime.gpu(); });
  }
  if (options.command == Command::check) {
    return check(runtime, options);
  }
  check_outputs(runtime, options);
  if (options.command == Command::convert) {
    return build_store(runtime, options, warn);
  }

  Costs costs;
  const double began = now();
  const Graph graph = Graph::read(runtime, options.graph, options.reading);
  costs.load_seconds = now() - began;
  std::ranges::for_each(graph.origin().warnings, warn);

  const auto write = [&](const std::string& name, const Tensor& result) {
    if (!options.output.empty()) {
      const double writing = now();
      write_results(graph, options.output, {{name, result}});
      costs.write_seconds = now() - writing;
    }
  };
  std::string summary;
  Json figures = Json::object();
  if (options.command == Command::info) {
    summary = describe(runtime, graph);
  } else if (options.command == Command::partition) {
    const double splitting = now();
    const Split split = graph.split(options.parts, options.partition);
    costs.program.compute_seconds = now() - splitting;
    figures = figures_of(split, options.features.value_or(1) * size_of(options.dtype));
    summary = describe_split(figures);
    write("part", split.owners);
  } else {
    const bool ranks = options.command == Command::pagerank;
    const std::string name = ranks ? "rank" : "x";
    const Tensor result = ranks ? pagerank(runtime, options, graph, costs)
                                : propagate(runtime, options, graph, costs);
    summary = fmt::format("{}: {}, {}, {} on {} of {}\n", options.name,
                          counted(graph.vertices(), "vertex", "vertices"),
                          counted(graph.edges(), "edge", "edges"),
                          counted(costs.iterations, "step", "steps"),
                          counted(runtime.size(), "rank", "ranks"),
                          counted(runtime.threads(), "thread", "threads")) +
              top_of(runtime, graph, name, result);
    write(name, result);
  }

  return summary + finish(runtime, options, Report(runtime, sizes_of(graph), costs), figures);
}

} // namespace tiga::launch
