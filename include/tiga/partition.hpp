#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tiga/tensor.hpp"

namespace tiga {

/// How a graph's vertices are split. Each rank gets its vertices with all the edges that end in
/// them. Work counts one for each of those edges and two for each vertex.
enum class Partition : std::uint8_t {
  automatic, ///< `locality` for a mesh or a road map whose ids do not show its shape, else `work`.
  edges,     ///< Ranges of ascending ids, with equal numbers of edges.
  entities,  ///< Ranges with equal numbers of vertices; the first ranks get any that are left over.
  work,      ///< Ranges with equal work.
  locality,  ///< Any vertices, so that few edges are cut and the work is within 20% of even.
};

std::string_view name_of(Partition partition);

/// What a partition would give each of some number of ranks.
struct Split {
  struct Part {
    std::int64_t vertices = 0;
    std::int64_t edges = 0;
    std::int64_t cut_edges = 0; ///< Those of its edges whose sources other parts own.
    std::int64_t ghosts = 0;
    std::int64_t peers = 0; ///< The parts that own those.

    std::int64_t work() const { return edges + (2 * vertices); }
  };

  Partition chosen = Partition::work; ///< Never `automatic`.
  Tensor owners;                      ///< The int32 part of each of this rank's vertices.
  std::vector<Part> parts;
};

} // namespace tiga
