// NCCL's calls, as nccl.h declares them. A message is a file, so ranks can be processes. As with
// the real one, a call only ends after polling, and the peer of a dead rank waits for ever.

#include <cstring>
#include <fstream>
#include <map>
#include <utility>

#include <nccl.h>

#include "base/clock.hpp"
#include "tests/cuda/stand_in/machine.hpp"

using namespace tiga::stand_in;
namespace fs = std::filesystem;

namespace {

struct Message {
  char* data;
  std::size_t size;
  bool incoming;
  fs::path file;
};

} // namespace

struct ncclComm { // NOLINT(readability-identifier-naming)
  fs::path folder;
  int rank;
  int size;
  bool joined = false;
  bool aborted = false;
  std::map<std::pair<int, int>, int> counts = {};
  std::vector<Message> group = {};
  Stream* stream = nullptr;
  int polls_until_queued = 0;
  double last_queued = 0;
};

namespace {

thread_local bool in_group = false;
thread_local ncclComm_t grouped = nullptr;

/// Sends go at the first chance, and receives never do.
Work exchange(ncclComm_t comm) {
  return [comm, messages = std::exchange(comm->group, {}), first = true]() mutable {
    std::erase_if(messages, [&](const Message& message) {
      if (comm->aborted || (message.incoming && (first || !fs::exists(message.file)))) {
        return comm->aborted;
      }
      require_allocated(message.data, message.size, comm->stream->device);
      if (message.incoming) {
        require(fs::file_size(message.file) == message.size, "a receive has the size of its send");
        std::ifstream(message.file, std::ios::binary).read(message.data, message.size);
        fs::remove(message.file);
      } else {
        const fs::path draft = new_path("message");
        std::ofstream(draft, std::ios::binary).write(message.data, message.size);
        fs::rename(draft, message.file);
      }
      return true;
    });
    first = false;
    return messages.empty();
  };
}

ncclResult_t add(const void* data, std::size_t size, ncclDataType_t type, int peer, ncclComm_t comm,
                 cudaStream_t stream, bool incoming) {
  const auto lock = enter();
  require(in_group && comm->joined && comm->polls_until_queued == 0 && !comm->aborted,
          "NCCL is called in a group, and only once its last call has ended");
  require(type == ncclChar && stream != nullptr, "bytes travel on a stream of their own");
  const std::pair ends = incoming ? std::pair(peer, comm->rank) : std::pair(comm->rank, peer);
  const std::string name = std::to_string(ends.first) + '-' + std::to_string(ends.second) + '-' +
                           std::to_string(comm->counts[ends]++);
  comm->group.push_back(
      {const_cast<char*>(static_cast<const char*>(data)), size, incoming, comm->folder / name});
  comm->stream = &stream_of(stream);
  grouped = comm;
  return ncclSuccess;
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t) {
  return "an error of the stand-in";
}

const char* ncclGetLastError(ncclComm_t) {
  return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const fs::path place = new_path("nccl");
  fs::create_directory(place);
  std::strncpy(id->internal, place.filename().c_str(), sizeof id->internal - 1);
  id->internal[sizeof id->internal - 1] = '\0';
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const ncclConfig_t usual = NCCL_CONFIG_INITIALIZER;
  require(config->magic == usual.magic && config->blocking == 0, "a communicator can be aborted");
  stream_of(nullptr);
  *comm = new ncclComm{folder() / id.internal, rank, size};
  std::ofstream((*comm)->folder / std::to_string(rank)).flush();
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const auto lock = enter();
  require(!comm->aborted, "an aborted communicator is gone");
  if (!std::exchange(comm->joined, true)) {
    for (int rank = 0; rank < comm->size; ++rank) {
      comm->joined = comm->joined && fs::exists(comm->folder / std::to_string(rank));
    }
  }
  const bool queues = comm->polls_until_queued == 1;
  comm->polls_until_queued = std::max(comm->polls_until_queued - 1, 0);
  if (queues) {
    comm->stream->add(exchange(comm));
    comm->last_queued = tiga::now();
  }
  // A real GPU works on while its host waits for something else.
  if (queues || (comm->stream != nullptr && tiga::now() - comm->last_queued > 0.005)) {
    comm->stream->advance(comm->stream->end());
  }
  *state = comm->joined && comm->polls_until_queued == 0 ? ncclSuccess : ncclInProgress;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const auto lock = enter();
  comm->aborted = true;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  in_group = true;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const auto lock = enter();
  in_group = false;
  if (ncclComm_t comm = std::exchange(grouped, nullptr)) {
    comm->polls_until_queued = 3;
    return ncclInProgress;
  }
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* data, size_t size, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(data, size, type, peer, comm, stream, false);
}

ncclResult_t ncclRecv(void* data, size_t size, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(data, size, type, peer, comm, stream, true);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
