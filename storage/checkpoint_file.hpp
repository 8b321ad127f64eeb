#pragma once

// A loop's state in HDF5. Everything here is collective, and any number of ranks can read what any
// other has written.

#include <array>

#include "comm/communicator.hpp"
#include "tiga/tensor.hpp"

namespace tiga::storage {

/// The checksums of what a run is made of, in the order of `run_parts`.
using RunChecksums = std::array<std::uint64_t, 4>;
inline constexpr std::array<std::string_view, 4> run_parts{"program", "graph", "set of inputs",
                                                           "set of parameters"};

struct CheckpointHead {
  RunChecksums run{};
  std::int64_t loop = 0;
  std::int64_t step = 0;
  std::uint64_t state_checksum = 0;
};

/// A part of the state, on the host or on disk, with two axes.
struct CheckpointPart {
  Tensor rows;
  bool is_shared_out; ///< Whether a rank has its own stretch of rows, and not all of them.
};

/// A sum over the rows of a buffer on the host or on disk, each hashed with its `key`.
std::uint64_t checksum_of_rows(const Buffer& rows, std::size_t row_bytes,
                               FunctionRef<std::uint64_t(std::int64_t row)> key);

/// It replaces `path` once it is whole.
void write_checkpoint(comm::Communicator& comm, const std::string& path, CheckpointHead head,
                      const std::vector<CheckpointPart>& state);

CheckpointHead read_checkpoint_head(comm::Communicator& comm, const std::string& path);

/// Fills `state`, and throws an input error unless that matches the head's checksum.
void read_checkpoint(comm::Communicator& comm, const std::string& path, const CheckpointHead& head,
                     const std::vector<CheckpointPart>& state);

} // namespace tiga::storage
