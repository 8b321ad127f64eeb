#pragma once

// What tiga-run prints on standard output. All of this is collective.

#include "tiga/graph.hpp"

namespace tiga::launch {

/// The few vertices with the highest value, in the first column if there are several. Infinity and
/// the largest int64 mark what was not reached, and are left out.
std::string top_of(Runtime& runtime, const Graph& graph, const std::string& name,
                   const Tensor& result);

/// Sizes, degrees and fields, and how the graph was read.
std::string describe(Runtime& runtime, const Graph& graph);

} // namespace tiga::launch
