#pragma once

#include "partition/vertex_set.hpp"
#include "tiga/tensor.hpp"

namespace tiga::storage {

/// The file in a field's name, which for HDF5 is followed by a colon and the dataset.
std::string field_path(const std::string& name);

/// Collective. Reads this rank's rows of a floating-point value, or of several, for each vertex.
Tensor read_field(comm::Communicator& comm, const partition::VertexSet& vertices,
                  const std::string& name, DType dtype);

} // namespace tiga::storage
