#include "transports/mpi/mpi_transport.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <vector>

#include <mpi.h>

#include "base/fail.hpp"

namespace tiga::transports {
namespace {

using comm::Message;
using comm::Stamp;

/// After a failure MPI_Finalize would wait for ranks that are gone.
std::atomic<bool> job_failed = false;

std::string describe(int code) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.data();
}

void check(int code, std::string_view call) {
  if (code != MPI_SUCCESS) {
    fail("{} failed: {}", call, describe(code));
  }
}

bool finalized() {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag != 0;
}

void finalize_at_exit() {
  if (!job_failed && !finalized()) {
    MPI_Finalize();
  }
}

void start_mpi() {
  if (finalized()) {
    reject("MPI was finalized, and cannot start again in this process");
  }
  int started = 0;
  int level = 0;
  MPI_Initialized(&started);
  if (started == 0) {
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level), "MPI_Init_thread");
    ensure(std::atexit(finalize_at_exit) == 0, "an exit handler can be registered");
  }
  MPI_Query_thread(&level);
  if (level < MPI_THREAD_MULTIPLE) {
    reject("Tiga watches its peers from a second thread, so MPI must be started with "
           "MPI_THREAD_MULTIPLE");
  }
}

/// A private copy of a communicator, on which errors are returned and not fatal.
struct Lane {
  Lane(MPI_Comm parent, const MpiOptions& chosen) : options(chosen) {
    check(MPI_Comm_dup(parent, &communicator), "MPI_Comm_dup");
    MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &size);
    int* bound = nullptr;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&bound), &found);
    largest_tag = found != 0 ? *bound : largest_tag;
  }

  ~Lane() {
    if (!job_failed && !finalized()) {
      MPI_Comm_free(&communicator);
    }
  }

  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  MpiOptions options;
  MPI_Comm communicator = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  int largest_tag = 32767; // the least that the standard allows
};

/// The stamp travels as the tag. Receives take any tag and compare it afterwards, so that a
/// message of another call is an error and not a hang.
class MpiTransfer final : public comm::Transfer {
public:
  explicit MpiTransfer(std::shared_ptr<const Lane> lane) : lane_(std::move(lane)) {}

  ~MpiTransfer() override {
    // MPI may still touch the buffers of unfinished requests, so they are never freed.
    std::ignore = pieces_->empty() ? nullptr : pieces_.release();
  }

  void start(std::span<const Message> sends, std::span<const Message> receives,
             Stamp stamp) override {
    tag_ = static_cast<int>(stamp % lane_->largest_tag);
    for (const Message& message : receives) {
      post(message, true);
    }
    for (const Message& message : sends) {
      post(message, false);
    }
    unfinished_ = static_cast<int>(requests_.size());
    finished_.resize(requests_.size());
    statuses_.resize(requests_.size());
  }

  bool poll() override {
    if (unfinished_ > 0) {
      int count = 0;
      const int code = MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
                                    finished_.data(), statuses_.data());
      const bool see_statuses = code == MPI_ERR_IN_STATUS;
      check(see_statuses ? MPI_SUCCESS : code, "MPI_Testsome");
      for (int index = 0; index < count; ++index) {
        const MPI_Status& status = statuses_[index];
        verify((*pieces_)[finished_[index]], status, see_statuses ? status.MPI_ERROR : MPI_SUCCESS);
      }
      unfinished_ -= count;
    }
    if (unfinished_ == 0) {
      requests_.clear();
      pieces_->clear();
    }
    return unfinished_ == 0;
  }

private:
  struct Piece {
    Message message;
    bool incoming;
  };

  void post(const Message& message, bool incoming) {
    std::size_t offset = 0;
    do {
      const std::size_t size = std::min(lane_->options.piece_bytes, message.bytes.size() - offset);
      const Buffer bytes = message.bytes.slice(offset, size);
      pieces_->push_back({{message.peer, bytes}, incoming});
      MPI_Request* request = &requests_.emplace_back(MPI_REQUEST_NULL);
      const int count = static_cast<int>(size);
      if (incoming) {
        check(MPI_Irecv(bytes.data(), count, MPI_BYTE, message.peer, MPI_ANY_TAG,
                        lane_->communicator, request),
              "MPI_Irecv");
      } else {
        check(MPI_Isend(bytes.data(), count, MPI_BYTE, message.peer, tag_, lane_->communicator,
                        request),
              "MPI_Isend");
      }
      offset += size;
    } while (offset < message.bytes.size());
  }

  void verify(const Piece& piece, const MPI_Status& status, int code) const {
    int error_class = MPI_SUCCESS;
    MPI_Error_class(code, &error_class);
    if (error_class != MPI_SUCCESS && error_class != MPI_ERR_TRUNCATE) {
      fail("a message between ranks {} and {} failed: {}", lane_->rank, piece.message.peer,
           describe(code));
    }
    if (piece.incoming) {
      int count = 0;
      MPI_Get_count(&status, MPI_BYTE, &count);
      if (error_class == MPI_ERR_TRUNCATE || status.MPI_TAG != tag_ ||
          static_cast<std::size_t>(count) != piece.message.bytes.size()) {
        fail(comm::disagreement, piece.message.peer, lane_->rank);
      }
    }
  }

  std::shared_ptr<const Lane> lane_;
  std::unique_ptr<std::vector<Piece>> pieces_ = std::make_unique<std::vector<Piece>>();
  std::vector<MPI_Request> requests_;
  std::vector<int> finished_;
  std::vector<MPI_Status> statuses_;
  int unfinished_ = 0;
  int tag_ = 0;
};

class MpiTransport final : public comm::Transport {
public:
  MpiTransport(MPI_Comm parent, const MpiOptions& options)
      : lane_(std::make_shared<Lane>(parent, options)) {}

  std::string_view name() const override { return "mpi"; }
  int rank() const override { return lane_->rank; }
  int size() const override { return lane_->size; }
  bool takes_device_memory() const override { return false; }

  std::unique_ptr<comm::Transfer> make_transfer() override {
    return std::make_unique<MpiTransfer>(lane_);
  }

  std::unique_ptr<comm::Transport> open_control_lane() override {
    return std::make_unique<MpiTransport>(lane_->communicator, MpiOptions());
  }

  void abort() override { job_failed = true; }

private:
  std::shared_ptr<const Lane> lane_;
};

} // namespace
} // namespace tiga::transports

void tiga_connect_mpi(const tiga::transports::MpiOptions& options,
                      std::unique_ptr<tiga::comm::Transport>& transport) {
  tiga::transports::start_mpi();
  transport = std::make_unique<tiga::transports::MpiTransport>(MPI_COMM_WORLD, options);
}
