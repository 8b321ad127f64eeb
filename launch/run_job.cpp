#include "launch/run_job.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "base/numbers.hpp"

namespace tiga::launch {
namespace {

[[noreturn]] void refuse_name(std::string_view what, const std::string& name,
                              std::vector<std::string> known) {
  std::ranges::transform(known, known.begin(), excerpt);
  reject("the job has no {} {}; it has {}", what, excerpt(name),
         known.empty() ? "none" : fmt::format("{}", fmt::join(known, ", ")));
}

Tensor parameter_like(const Tensor& usual, const std::string& name, const std::string& text) {
  const auto parsed = [&]<class T>(std::optional<T> value, std::string_view kind) {
    if (!value) {
      reject("the parameter {} is {}, but must be {}", excerpt(name), excerpt(text), kind);
    }
    return Tensor::scalar(*value);
  };
  if (usual.dtype() == DType::boolean) {
    return parsed(text == "true" || text == "false" ? std::optional(text == "true") : std::nullopt,
                  "true or false");
  }
  return usual.dtype() == DType::int64 ? parsed(parse_number<std::int64_t>(text), "an integer")
                                       : parsed(parse_number<double>(text), "a number");
}

void set_parameters(JobFile& job, const Options& options) {
  std::vector<std::string> known;
  for (const auto& [name, value] : job.parameters) {
    known.push_back(name);
  }
  for (const auto& [name, text] : options.parameters) {
    if (!job.parameters.contains(name)) {
      refuse_name("parameter", name, known);
    }
    job.parameters[name] = parameter_like(job.parameters[name], name, text);
  }
}

void check_options(const JobFile& job, const Options& options) {
  std::vector<std::string> of_nodes;
  for (const JobFile::Field& field : job.fields()) {
    if (!field.is_of_edges) {
      of_nodes.push_back(field.name);
    }
  }
  for (const auto& [name, file] : options.inputs) {
    if (std::ranges::count(of_nodes, name) == 0) {
      refuse_name("input for the nodes named", name, of_nodes);
    }
  }
  bool has_rows = false;
  for (std::size_t output = 0; output < job.output_names().size(); ++output) {
    has_rows = has_rows || job.is_by_node(output);
  }
  if (!has_rows && !options.output.empty()) {
    reject("the job has no result for each vertex to write to --output; --report has its others");
  }
}

Tensor ones(std::int64_t count, DType dtype) {
  Tensor tensor(dtype, {count});
  with_type(dtype, [&]<class T> { std::ranges::fill(tensor.values<T>(), static_cast<T>(1.0F)); });
  return tensor;
}

std::optional<Tensor> find_field(const Options& options, const Graph& graph,
                                 const JobFile::Field& field) {
  if (const auto file = options.inputs.find(field.name); file != options.inputs.end()) {
    return read_field(graph, file->second, field.dtype);
  }
  if (!field.is_of_edges) {
    return stored_field(graph, field.name, field.dtype);
  }
  const std::optional<Tensor> stored = stored_edge_field(graph, field.name, field.dtype);
  return stored || field.name != "weight" ? stored : ones(graph.owned_edges(), field.dtype);
}

} // namespace

std::optional<JobFile> read_job(Runtime& runtime, const Options& options, ReadOptions& reading) {
  std::optional<JobFile> job;
  if (options.command != Command::run) {
    return job;
  }
  std::string content;
  runtime.agree([&] {
    JobFile& read = job.emplace(JobFile::read(options.job));
    set_parameters(read, options);
    check_options(read, options);
    content = read.text();
    reading.keep_weights = false;
    reading.bytes_per_vertex = sizeof(double);
    for (const JobFile::Field& field : read.fields()) {
      reading.keep_weights |= field.is_of_edges;
      reading.bytes_per_vertex += element_count(field.item) * size_of(field.dtype);
      if (field.is_of_edges && field.name != "weight" &&
          reading.partition == Partition::automatic) {
        reading.partition = Partition::work; // a store's edge fields are read in ranges
      }
    }
  });
  runtime.require_same(fmt::format("the content of {}", options.job), content);
  return job;
}

Tensor with_item(Runtime& runtime, const std::string& name, const Tensor& field, Shape item) {
  const std::int64_t width = element_count({field.shape().begin() + 1, field.shape().end()});
  runtime.agree([&] {
    if (width != element_count(item)) {
      reject("the input {} has {} values in a row, but must have {}", excerpt(name), width,
             element_count(item));
    }
  });
  item.insert(item.begin(), field.shape()[0]);
  return {field.dtype(), item, field.buffer()};
}

Computation computation_of(Runtime& runtime, const Options& options, const JobFile& job,
                           const Graph& graph) {
  Computation computation{distribute(job.program), job.parameters, {}, {}, job.extents};
  computation.inputs.insert(job.constants.begin(), job.constants.end());
  for (const JobFile::Field& field : job.fields()) {
    const std::optional<Tensor> values = find_field(options, graph, field);
    runtime.agree([&] {
      if (!values && field.is_of_edges) {
        reject("the job needs the edge field {}, which only a store can have", excerpt(field.name));
      }
      if (!values) {
        reject("the job needs its input {}: give --input NAME=FILE", excerpt(field.name));
      }
    });
    computation.inputs[field.name] =
        with_item(runtime, field.name, values.value_or(Tensor()), field.item);
  }
  for (std::size_t output = 0; const std::string& name : job.output_names()) {
    (job.is_by_node(output++) ? computation.of_vertices : computation.of_graph).push_back(name);
  }
  return computation;
}

} // namespace tiga::launch
