#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tiga/progress.hpp"
#include "tiga/tensor.hpp"

namespace tiga {

namespace api {
struct RuntimeState;
}

struct RuntimeOptions {
  /// "mpi", "tcp", "fabric", "nccl", the path of a plugin, or "local" for this process alone. If it
  /// is empty: MPI under a launcher that offers it, TCP in any other job, and else local.
  std::string transport = {};
  /// Threads for each rank. 0 means OMP_NUM_THREADS, or else this rank's share of its cores.
  int threads = 0;
  /// How long a peer may be silent before the job fails. A busy peer is not silent.
  double timeout_seconds = 60;
  /// Records when each task runs, for write_trace.
  bool trace = false;
  Progress progress = {};

  /// Without these two, the launcher's variables say.
  std::optional<int> rank = {};
  std::optional<int> world_size = {};
  /// "HOST:PORT", where rank 0 listens and the others meet it. MPI needs none. If it is empty:
  /// TIGA_RENDEZVOUS, or what the launcher suggests.
  std::string rendezvous = {};
  std::string bind = {};  ///< The one address that this rank may listen on.
  std::string token = {}; ///< The job's secret; if it is empty, TIGA_TOKEN or the user's file.
  std::map<std::string, std::string> transport_options = {}; ///< For "fabric", "nccl" or a plugin.
  /// What MPI_Comm_c2f gives for the communicator to use in place of MPI_COMM_WORLD.
  std::optional<int> mpi_communicator = {};

  /// The bytes of RAM that a rank may use. A larger graph, field or result is paged from disk.
  std::optional<std::size_t> memory = {};
  std::string scratch_folder = {}; ///< For what is paged; by default the system's.

  /// This rank's GPU. Without it, the ranks of a host take the GPUs that they see in turn.
  std::optional<int> gpu = {};

  /// Whether kernels run while halos travel.
  bool overlap = true;
  /// Whether ranks of one host write halos into each other's memory. TIGA_SHARED_MEMORY=0 says no.
  bool shared_memory = true;
  /// Called now and then while this rank loops or waits for others. If it throws, the job fails.
  std::function<void()> interrupt = {};
};

/// This rank's place in a job. One thread at a time may use it and what was made with it.
///
/// A collective call must be made by all ranks, in the same order. If it fails anywhere it throws
/// everywhere, at the latest in the next one. After an error in a file or an option the runtime is
/// still usable; after any other error on several ranks it is not, and failed() says so.
class Runtime {
public:
  /// Collective.
  explicit Runtime(const RuntimeOptions& options = {});

  /// Closes the runtime, or fails the job if an exception of this rank alone is on its way.
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// Runs a job whose ranks are threads of this process, and rethrows the error that ended it.
  static void run_on_threads(int ranks, const std::function<void(Runtime&)>& body,
                             const RuntimeOptions& options = {});

  int rank() const;
  int size() const;
  int threads() const;
  std::string_view transport() const;
  bool failed() const;

  /// This rank's GPU. It throws if there is none.
  Device gpu() const;

  // The rest is collective.

  /// Folds a tensor across the ranks. This and the next give a result on the tensor's device.
  Tensor all_reduce(const Tensor& tensor, Fold fold);

  /// Every rank's tensor, along a new first axis.
  Tensor all_gather(const Tensor& tensor);

  /// Runs `step`, which makes no collective call. If it throws on any rank, all throw that error.
  void agree(const std::function<void()>& step);

  /// Throws an error about `what` unless all ranks pass the same `content`.
  void require_same(std::string_view what, std::string_view content);

  /// Writes all ranks' tasks so far on one timeline, in the Chrome trace format.
  void write_trace(const std::string& path);

  /// Leaves the job. It throws if another rank failed or still expects a collective call.
  void close();

  explicit Runtime(std::shared_ptr<api::RuntimeState> state) : state_(std::move(state)) {}
  const std::shared_ptr<api::RuntimeState>& state() const { return state_; }

private:
  std::shared_ptr<api::RuntimeState> state_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

} // namespace tiga
