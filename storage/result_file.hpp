#pragma once

// Files that all ranks contribute to and rank 0 writes, so they need no shared file system.
// Everything here is collective, and a file appears whole or not at all.

#include "partition/vertex_set.hpp"
#include "storage/array_file.hpp"
#include "storage/vertex_names.hpp"
#include "tiga/tensor.hpp"

namespace tiga::storage {

using Results = std::vector<std::pair<std::string, Tensor>>;

void check_writable(comm::Communicator& comm, const std::string& path);

/// Also checks that the suffix names a format that this build can write.
void check_results_path(comm::Communicator& comm, const std::string& path);

/// Writes each vertex's id and results, in ascending order of ids.
void write_results(comm::Communicator& comm, const partition::VertexSet& vertices,
                   const VertexNames* names, const std::string& path, const Results& results);

/// This rank's rows of an HDF5 dataset, whose elements are by default those of its dtype.
struct SharedDataset {
  std::string name;
  Tensor rows;
  std::optional<DatasetWriter::Element> element = {};
};

/// Each dataset gets the rows of all ranks, in rank order.
void write_datasets(comm::Communicator& comm, const std::string& path,
                    const std::vector<SharedDataset>& datasets);

/// Writes every rank's `text`, in rank order.
void write_text(comm::Communicator& comm, const std::string& path, std::string_view text);

} // namespace tiga::storage
