#include "api/launcher.hpp"

#include <array>
#include <cstdlib>

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/module.hpp"
#include "base/numbers.hpp"
#include "comm/collectives.hpp"
#include "transports/local/local_transport.hpp"
#include "transports/mpi/mpi_transport.hpp"

namespace tiga::api {
namespace {

std::optional<int> number_from(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? std::nullopt : parse_number<int>(value);
}

/// How many ranks the launcher started, if it says: Open MPI, MPICH and its kin, srun, torchrun.
std::optional<int> launched_ranks() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::optional<int> ranks = number_from(variable)) {
      return ranks;
    }
  }
  return std::getenv("TORCHELASTIC_RUN_ID") != nullptr ? number_from("WORLD_SIZE") : std::nullopt;
}

} // namespace

std::unique_ptr<comm::Transport> connect(const std::string& name) {
  const std::optional<int> ranks = launched_ranks();
  const bool in_a_job = ranks ? *ranks > 1 : std::getenv("PMIX_RANK") != nullptr;
  std::unique_ptr<comm::Transport> transport;
  if (name == "mpi" || (name.empty() && in_a_job)) {
    const auto connect_mpi = reinterpret_cast<decltype(&tiga_connect_mpi)>(
        module_symbol("mpi", "tiga_connect_mpi", "MPI"));
    connect_mpi({}, transport);
    if (ranks && *ranks != transport->size()) {
      reject("the launcher started {} ranks, but MPI sees {}: use the launcher of the MPI that "
             "Tiga was built with",
             *ranks, transport->size());
    }
    return transport;
  }
  if (!name.empty() && name != "local") {
    reject("this version has no transport {}; it has mpi and local", excerpt(name));
  }
  return std::move(transports::connect_local(1).front());
}

int default_threads(comm::Communicator& comm) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const std::uint64_t place =
      hash_of({reinterpret_cast<const char*>(&cores), sizeof cores}, hash_of(host.data()));
  const auto sharing = static_cast<int>(std::ranges::count(comm::all_gather(comm, place), place));
  return std::getenv("OMP_NUM_THREADS") != nullptr ? omp_get_max_threads()
                                                   : std::max(omp_get_num_procs() / sharing, 1);
}

} // namespace tiga::api
