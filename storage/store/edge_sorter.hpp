#pragma once

#include "storage/graph_source.hpp"
#include "storage/store/draft.hpp"

namespace tiga::storage {

/// Reads what load_graph does, by this rank alone and within the budget. It gives `draft` the rows,
/// the ids and any weights, and returns the rest of the graph without its edges.
LoadedGraph sort_into_store(comm::Communicator& alone, const ReadOptions& options,
                            const Progress& progress, const std::string& name, Draft& draft);

} // namespace tiga::storage
