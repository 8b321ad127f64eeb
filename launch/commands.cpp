#include "launch/commands.hpp"

#include <filesystem>

#include <nlohmann/json.hpp>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/memory.hpp"
#include "launch/check.hpp"
#include "launch/run_job.hpp"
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
  std::vector<std::string> used{options.graph, options.reading.vertices, options.job};
  // An HDF5 graph may be a group of its file.
  used.push_back(field_path(options.graph.substr(0, options.graph.rfind(":/"))));
  for (const auto& [name, file] : options.inputs) {
    used.push_back(field_path(file));
  }
  runtime.agree([&] {
    for (const std::string& output :
         {options.output, options.report, options.trace, options.checkpoints.path}) {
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

std::string counted(std::int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

/// One number, or a list of them in row-major order.
Json numbers_of(const Tensor& tensor) {
  Json numbers = Json::array();
  const Tensor on_host = tensor.to({});
  for (std::int64_t index = 0; index < element_count(tensor.shape()); ++index) {
    numbers.push_back(is_floating(tensor.dtype()) ? Json(on_host.at<double>(index))
                                                  : Json(on_host.at<std::int64_t>(index)));
  }
  return tensor.shape().empty() ? numbers[0] : numbers;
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
  ReadOptions reading = options.reading;
  const std::optional<JobFile> job = read_job(runtime, options, reading);
  const Graph graph = Graph::read(runtime, options.graph, reading);
  costs.load_seconds = now() - began;
  std::ranges::for_each(graph.origin().warnings, warn);

  const auto write = [&](const NamedTensors& results) {
    if (!options.output.empty()) {
      const double writing = now();
      write_results(graph, options.output, results);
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
    write({{"part", split.owners}});
  } else {
    const auto [of_vertices, of_graph] = compute(runtime, options, job, graph, costs);
    summary = fmt::format(
        "{}: {}, {}, {}on {} of {}\n", options.name,
        counted(graph.vertices(), "vertex", "vertices"), counted(graph.edges(), "edge", "edges"),
        options.command == Command::wcc ? "" : counted(costs.iterations, "step ", "steps "),
        counted(runtime.size(), "rank", "ranks"), counted(runtime.threads(), "thread", "threads"));
    if (!of_vertices.empty()) {
      summary += top_of(runtime, graph, of_vertices[0].first, of_vertices[0].second);
    }
    for (const auto& [name, tensor] : of_graph) {
      figures["results"][name] = numbers_of(tensor);
      summary += fmt::format("{}: {}\n", name, figures["results"][name].dump());
    }
    write(of_vertices);
  }

  return summary + finish(runtime, options, Report(runtime, sizes_of(graph), costs), figures);
}

} // namespace tiga::launch
