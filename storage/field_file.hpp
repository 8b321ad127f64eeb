#pragma once

#include "partition/vertex_set.hpp"
#include "storage/vertex_names.hpp"
#include "tiga/tensor.hpp"

namespace tiga::storage {

/// The file of `name.h5:/dataset`, or any other name as it is.
std::string field_path(const std::string& name);

/// Collective. This rank's rows as float64, on disk if they overflow the budget. `names` is null
/// if the ids are numbers.
Tensor read_field(comm::Communicator& comm, const partition::VertexSet& vertices,
                  const VertexNames* names, const std::string& name);

/// The same values in another dtype, in memory unless they overflow the budget.
Tensor as_dtype(const Tensor& field, DType dtype);

} // namespace tiga::storage
