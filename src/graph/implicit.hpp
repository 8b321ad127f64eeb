#pragma once

// Graphs that are given by a rule. They have Patterns, and no memory for each edge.

#include "graph/csr.hpp"
#include "tiga/tensor.hpp"

namespace tiga::graph {

/// Every destination reads every source.
Csr dense(std::int64_t sources, std::int64_t destinations);

/// A position reads all of its sequence, or if `causal` those up to itself. `bounds` has where each
/// sequence starts, and where the last ends.
Csr sequences(const Tensor& bounds, bool causal);

/// A cell of a row-major grid reads those at its `offsets`, in that order. One that lies outside
/// wraps around if the grid is `periodic`, and is left out otherwise.
Csr stencil(const Shape& extents, const std::vector<Shape>& offsets, bool periodic);

/// `block_diagonal` for blocks that have patterns, and are not transposed.
Csr patterns_in_turn(const std::vector<Csr>& blocks, std::int64_t rows);

} // namespace tiga::graph
