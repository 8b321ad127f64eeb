#pragma once

#include "storage/graph_source.hpp"

namespace tiga::storage {

/// Whether its suffix shows that `name` is an HDF5 file, or a group in one.
bool names_hdf5(const std::string& name);

/// Collective. `name` is the file, which may be followed by a colon and a group.
LoadedGraph read_hdf5_graph(const GraphRequest& request, const std::string& name);

} // namespace tiga::storage
