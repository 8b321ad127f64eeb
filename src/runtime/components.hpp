#pragma once

#include "partition/local_graph.hpp"
#include "runtime/trace.hpp"

namespace tiga::runtime {

/// Collective. Lowers each node's int64 label to the least in its weak component. The labels are on
/// the host, or on disk if the graph is.
///
/// A rank, or a page, joins its own edges' ends by union-find. Only labels then cross between them.
void lower_to_components(comm::Communicator& comm, const partition::LocalGraph& graph, Trace& trace,
                         const Buffer& labels);

} // namespace tiga::runtime
