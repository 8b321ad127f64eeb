#pragma once

#include <cstdint>

namespace tiga {

/// How a graph's vertices are split. Each rank gets a range of ascending ids, with all the edges
/// that end in them.
enum class Partition : std::uint8_t {
  automatic, ///< Equal work, counting both edges and vertices.
  edges,     ///< Equal numbers of edges.
  entities,  ///< Equal numbers of vertices; the first ranks get one more if some are left over.
};

} // namespace tiga
