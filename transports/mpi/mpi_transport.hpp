#pragma once

#include <optional>

#include "comm/transport.hpp"
#include "comm/waiting.hpp"

namespace tiga::transports {

struct MpiOptions {
  comm::Patience patience = {};
  /// What MPI_Comm_c2f gives for a communicator of the program's. Without one, MPI_COMM_WORLD.
  std::optional<int> communicator = {};
};

} // namespace tiga::transports

/// The entry point of the module `mpi`. Collective. It starts MPI unless the program has, and then
/// also finalizes it at exit, if no job failed.
extern "C" void tiga_connect_mpi(const tiga::transports::MpiOptions& options,
                                 tiga::comm::Lanes& lanes);
