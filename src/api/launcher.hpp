#pragma once

// What a rank learns from the way it was started.

#include <optional>

#include "comm/communicator.hpp"

namespace tiga::api {

struct Launch {
  std::optional<int> rank;
  std::optional<int> size;
  bool offers_mpi = false;
  std::string rendezvous = {}; ///< "HOST:PORT", if the launcher says where rank 0 is.
};

/// From the variables of torchrun, mpirun or srun, whichever is innermost.
Launch find_launch();

/// Collective. OMP_NUM_THREADS, or else the cores that this rank may run on, divided among the
/// ranks that have the same ones.
int default_threads(comm::Communicator& comm);

/// Collective. How many lower ranks are on this machine.
int local_rank_in(comm::Communicator& comm);

/// The `chosen` GPU, or else that of a local rank. Ranks share GPUs where there are too few.
Device gpu_for(std::optional<int> chosen, int local_rank);

} // namespace tiga::api
