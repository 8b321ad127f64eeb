#pragma once

#include <nlohmann/json_fwd.hpp>

#include "tiga/graph.hpp"
#include "tiga/statistics.hpp"

namespace tiga::launch {

/// Of a graph, and of this rank's part of it.
struct Sizes {
  std::int64_t vertices = 0;
  std::int64_t edges = 0;
  std::int64_t ghosts = 0;
  std::int64_t owned_edges = 0;
  Partition partition = Partition::work;
};

inline Sizes sizes_of(const Graph& graph) {
  return {graph.vertices(), graph.edges(), graph.ghosts(), graph.owned_edges(), graph.partition()};
}

using Json = nlohmann::ordered_json;

/// What a command cost this rank.
struct Costs {
  double load_seconds = 0;
  double write_seconds = 0;
  Statistics program;
  std::int64_t iterations = 0;
  std::string_view backend; ///< Empty if no program ran.
};

/// A command's costs over the whole job. Times and memory are the highest of any rank.
struct Report {
  /// Collective.
  Report(Runtime& runtime, const Sizes& graph, const Costs& own);

  /// A command may have `more` to say.
  std::string json(const Json& more) const;

  /// A line for people.
  std::string times() const;

  Costs costs;
  std::int64_t vertices;
  std::int64_t edges;
  int ranks;
  int threads;
  std::string_view transport;
  Partition partition;
  std::int64_t ghosts = 0;
  std::int64_t most_owned_edges = 0;
  std::int64_t bytes_read = 0;
  std::int64_t peak_rss_bytes = 0;
};

} // namespace tiga::launch
