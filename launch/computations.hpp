#pragma once

#include "launch/options.hpp"
#include "launch/report.hpp"
#include "tiga/tiga.hpp"

namespace tiga::launch {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// A program with all that it takes, and the names of the outputs that are its results.
struct Computation {
  Program program;
  Tensors inputs;
  std::vector<std::string> of_vertices;
  std::vector<std::string> of_graph = {};
  std::map<std::string, std::int64_t> extents = {};
};

struct Results {
  NamedTensors of_vertices;
  NamedTensors of_graph;
};

/// Collective. Runs the program of a command that has one.
Results compute(Runtime& runtime, const Options& options, const std::optional<JobFile>& job,
                const Graph& graph, Costs& costs);

} // namespace tiga::launch
