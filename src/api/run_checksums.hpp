#pragma once

#include "ir/ir.hpp"
#include "storage/checkpoint_file.hpp"
#include "tiga/graph.hpp"
#include "tiga/program.hpp"

namespace tiga::api {

/// Collective. They are the same on any number of ranks, for any partition, and in memory or paged.
/// Saved checkpoints hold them, so they must never change.
storage::RunChecksums checksums_of_run(const Program& program, const ir::RelationType& spaces,
                                       const Graph& graph, const Tensors& inputs);

} // namespace tiga::api
