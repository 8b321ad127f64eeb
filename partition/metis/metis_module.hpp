#pragma once

#include <cstdint>
#include <vector>

namespace tiga::partition {

/// An undirected graph without loops or repeated edges, which lists each edge at both ends. Its
/// vertex weights, and its edge weights, each add up to less than 2^30.
struct WeightedGraph {
  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> neighbours;
  std::vector<std::int32_t> edge_weights;
  std::vector<std::int32_t> vertex_weights;
};

} // namespace tiga::partition

/// The entry point of the module `metis`. It writes the best of some `tries` to `owners`, and gives
/// the same for the same graph.
extern "C" void tiga_metis_parts(const tiga::partition::WeightedGraph& graph, int parts, int tries,
                                 std::int32_t* owners);
