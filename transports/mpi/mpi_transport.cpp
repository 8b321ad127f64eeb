#include "transports/mpi/mpi_transport.hpp"

#include <vector>

#include <mpi.h>

#include "base/fail.hpp"
#include "transports/mpi/mpi_process.hpp"

namespace tiga::transports::mpi {
namespace {

using comm::Posting;

/// It has a private copy of a communicator, on which errors are returned and not fatal.
///
/// The stamp travels as the tag. Receives take any tag and compare it afterwards, so that a
/// message of another call is an error and not a hang.
class MpiTransport final : public comm::Transport {
public:
  MpiTransport(MPI_Comm parent, const comm::Patience& patience) {
    // MPI writes to it when the copy is done, which may be after this rank has given up.
    auto* copy = new MPI_Comm;
    MPI_Request& request = requests_.emplace_back();
    check(MPI_Comm_idup(parent, copy, &request), "MPI_Comm_idup");
    comm::Backoff backoff(patience);
    for (int done = 0; done == 0; pause_in_start_up(backoff, patience)) {
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Comm_idup");
    }
    requests_.clear();
    communicator_ = *std::unique_ptr<MPI_Comm>(copy);
    MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &size_);
    int* bound = nullptr;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&bound), &found);
    largest_tag_ = found != 0 ? *bound : largest_tag_;
  }

  ~MpiTransport() override {
    if (usable()) {
      MPI_Comm_free(&communicator_);
    }
  }

  std::string_view name() const override { return "mpi"; }
  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void post(std::span<Posting> batch) override {
    for (Posting& posting : batch) {
      postings_.push_back(&posting);
      MPI_Request* request = &requests_.emplace_back(MPI_REQUEST_NULL);
      const int count = static_cast<int>(posting.size);
      if (posting.incoming != 0) {
        check(MPI_Irecv(posting.data, count, MPI_BYTE, posting.peer, MPI_ANY_TAG, communicator_,
                        request),
              "MPI_Irecv");
      } else {
        check(MPI_Isend(posting.data, count, MPI_BYTE, posting.peer, tag_of(posting), communicator_,
                        request),
              "MPI_Isend");
      }
    }
  }

  void progress() override {
    finished_.resize(requests_.size());
    statuses_.resize(requests_.size());
    int count = 0;
    const int code = MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
                                  finished_.data(), statuses_.data());
    const bool see_statuses = code == MPI_ERR_IN_STATUS;
    check(see_statuses ? MPI_SUCCESS : code, "MPI_Testsome");
    for (int index = 0; index < count; ++index) {
      const MPI_Status& status = statuses_[index];
      finish(*postings_[finished_[index]], status, see_statuses ? status.MPI_ERROR : MPI_SUCCESS);
      postings_[finished_[index]] = nullptr;
      requests_[finished_[index]] = MPI_REQUEST_NULL;
    }
    if (count > 0) {
      std::erase(postings_, nullptr);
      std::erase(requests_, MPI_REQUEST_NULL);
    }
  }

  void abort() override { note_failure(); }

private:
  int tag_of(const Posting& posting) const {
    return static_cast<int>(posting.stamp % largest_tag_);
  }

  void finish(Posting& posting, const MPI_Status& status, int code) const {
    int error_class = MPI_SUCCESS;
    if (code != MPI_SUCCESS) {
      MPI_Error_class(code, &error_class);
      if (error_class != MPI_ERR_TRUNCATE) {
        fail(PeerFault::connection, "a message between ranks {} and {} failed: {}", rank_,
             posting.peer, describe(code));
      }
    }
    if (posting.incoming == 0) {
      return comm::settle(posting);
    }
    int count = 0;
    MPI_Get_count(&status, MPI_BYTE, &count);
    comm::settle(posting, error_class == MPI_SUCCESS && status.MPI_TAG == tag_of(posting) &&
                              std::cmp_equal(count, posting.size));
  }

  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  int largest_tag_ = 32767; // the least that the standard allows
  std::vector<Posting*> postings_;
  std::vector<MPI_Request> requests_;
  std::vector<int> finished_;
  std::vector<MPI_Status> statuses_;
};

MPI_Comm parent_of(const MpiOptions& options) {
  if (options.communicator && !started()) {
    reject("the communicator is of another MPI than the one that Tiga was built with");
  }
  start(options.patience);
  MPI_Comm parent = options.communicator ? MPI_Comm_f2c(*options.communicator) : MPI_COMM_WORLD;
  int joins_two_groups = 0;
  if (parent == MPI_COMM_NULL || MPI_Comm_test_inter(parent, &joins_two_groups) != MPI_SUCCESS ||
      joins_two_groups != 0) {
    reject("the communicator is null, or an intercommunicator");
  }
  return parent;
}

} // namespace
} // namespace tiga::transports::mpi

void tiga_connect_mpi(const tiga::transports::MpiOptions& options, tiga::comm::Lanes& lanes) {
  using tiga::transports::mpi::MpiTransport;
  MPI_Comm parent = tiga::transports::mpi::parent_of(options);
  lanes.data = std::make_unique<MpiTransport>(parent, options.patience);
  lanes.control = std::make_unique<MpiTransport>(parent, options.patience);
}
