#pragma once

#include "comm/transport.hpp"

namespace tiga::transports {

struct MpiOptions {
  /// MPI counts are `int`, so a longer message goes in pieces.
  std::size_t piece_bytes = std::size_t{1} << 30;
};

} // namespace tiga::transports

/// The entry point of the module `mpi`. Collective over MPI_COMM_WORLD. It starts MPI unless the
/// program has, and then also finalizes it at exit, if no job failed.
extern "C" void tiga_connect_mpi(const tiga::transports::MpiOptions& options,
                                 std::unique_ptr<tiga::comm::Transport>& transport);
