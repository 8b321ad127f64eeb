#include "api/launcher.hpp"

#include <omp.h>
#include <sched.h>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/host.hpp"
#include "base/numbers.hpp"
#include "comm/collectives.hpp"

namespace tiga::api {
namespace {

constexpr std::string_view loopback = "127.0.0.1";

std::optional<int> number_from(const char* name) {
  return parse_number<int>(variable(name));
}

/// Torch's own store listens at MASTER_PORT, so the ranks meet one port further on.
std::optional<Launch> torch_launch() {
  Launch launch{number_from("RANK"), number_from("WORLD_SIZE")};
  const std::optional<int> port = number_from("MASTER_PORT");
  if (!launch.rank || !launch.size || !port || variable("MASTER_ADDR").empty()) {
    return std::nullopt;
  }
  const bool one_host = number_from("LOCAL_WORLD_SIZE") == launch.size;
  launch.rendezvous = fmt::format("{}:{}", one_host ? loopback : variable("MASTER_ADDR"),
                                  *port == 65535 ? *port - 1 : *port + 1);
  return launch;
}

/// "a07-ib" of the list "a[07-09,12]-ib,b1".
std::string first_host(std::string_view list) {
  std::string host;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] == '[') {
      host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
      at = std::min(list.find(']', at), list.size());
    } else {
      host += list[at];
    }
  }
  return host;
}

/// Each step of a job gets a port of its own, below those that the system hands out.
Launch slurm_launch(int size) {
  const std::uint64_t step = hash_of(variable("SLURM_JOB_ID") + '.' + variable("SLURM_STEP_ID"));
  const bool one_host = number_from("SLURM_STEP_NUM_NODES") == 1;
  const std::string host =
      one_host ? std::string(loopback) : first_host(variable("SLURM_STEP_NODELIST"));
  return {number_from("SLURM_PROCID"), size,
          !variable("PMIX_RANK").empty() || number_from("PMI_RANK"),
          host.empty() ? "" : fmt::format("{}:{}", host, 20000 + (step % 10000))};
}

} // namespace

Launch find_launch() {
  const std::optional<Launch> by_torch = torch_launch();
  if (by_torch && !variable("TORCHELASTIC_RUN_ID").empty()) {
    return *by_torch;
  }
  if (const std::optional<int> size = number_from("OMPI_COMM_WORLD_SIZE")) {
    return {number_from("OMPI_COMM_WORLD_RANK"), size, true};
  }
  if (const std::optional<int> size = number_from("PMI_SIZE")) {
    return {number_from("PMI_RANK"), size, true};
  }
  if (const std::optional<int> size = number_from("SLURM_STEP_NUM_TASKS")) {
    return slurm_launch(*size);
  }
  return by_torch.value_or(Launch{number_from("PMIX_RANK"), {}, !variable("PMIX_RANK").empty()});
}

int default_threads(comm::Communicator& comm) {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const std::uint64_t place =
      hash_of({reinterpret_cast<const char*>(&cores), sizeof cores}, hash_of(host_name()));
  const auto sharing = static_cast<int>(std::ranges::count(comm::all_gather(comm, place), place));
  return variable("OMP_NUM_THREADS").empty() ? std::max(omp_get_num_procs() / sharing, 1)
                                             : omp_get_max_threads();
}

int local_rank_in(comm::Communicator& comm) {
  const std::uint64_t host = hash_of(host_name());
  const Array<std::uint64_t> hosts = comm::all_gather(comm, host);
  return static_cast<int>(std::count(hosts.begin(), hosts.begin() + comm.rank(), host));
}

Device gpu_for(std::optional<int> chosen, int local_rank) {
  const Device found = Device::cuda(chosen.value_or(local_rank % std::max(device::gpu_count(), 1)));
  device::gpu(found);
  return found;
}

} // namespace tiga::api
