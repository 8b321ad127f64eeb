#include "transports/local/local_transport.hpp"

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "base/fail.hpp"

namespace tiga::transports {
namespace {

using comm::Message;
using comm::Stamp;

/// The progress of one transfer, which a peer may report after the transfer is gone.
struct Status {
  std::atomic<std::size_t> pending = 0;
  std::atomic<int> disagreeing_peer = -1;
};

/// A send or a receive that waits for its counterpart.
struct Posting {
  bool is_send;
  Message message;
  Stamp stamp;
  std::shared_ptr<Status> status;
};

/// The postings between all ranks. Whoever posts second does the copy, so a send completes only
/// once it is received, as a large MPI message does.
class Switchboard {
public:
  void post(int from, int to, const Posting& posting) {
    std::unique_lock lock(mutex_);
    std::vector<Posting>& waiting = waiting_[{from, to}];
    if (waiting.empty() || waiting.front().is_send == posting.is_send) {
      waiting.push_back(posting);
      return;
    }
    const Posting other = std::move(waiting.front());
    waiting.erase(waiting.begin());
    lock.unlock();
    deliver(posting.is_send ? posting : other, posting.is_send ? other : posting);
  }

  std::shared_ptr<Switchboard> control_lane() {
    const std::scoped_lock lock(mutex_);
    if (!control_lane_) {
      control_lane_ = std::make_shared<Switchboard>();
    }
    return control_lane_;
  }

private:
  static void deliver(const Posting& send, const Posting& receive) {
    const Buffer& bytes = send.message.bytes;
    if (send.stamp != receive.stamp || bytes.size() != receive.message.bytes.size()) {
      receive.status->disagreeing_peer = receive.message.peer;
    } else if (bytes.size() > 0) {
      std::memcpy(receive.message.bytes.data(), bytes.data(), bytes.size());
    }
    --send.status->pending;
    --receive.status->pending;
  }

  std::mutex mutex_;
  std::map<std::pair<int, int>, std::vector<Posting>> waiting_;
  std::shared_ptr<Switchboard> control_lane_;
};

class LocalTransfer final : public comm::Transfer {
public:
  LocalTransfer(std::shared_ptr<Switchboard> board, int rank)
      : board_(std::move(board)), rank_(rank) {}

  void start(std::span<const Message> sends, std::span<const Message> receives,
             Stamp stamp) override {
    status_->pending = sends.size() + receives.size();
    for (const Message& message : receives) {
      board_->post(message.peer, rank_, {false, message, stamp, status_});
    }
    for (const Message& message : sends) {
      board_->post(rank_, message.peer, {true, message, stamp, status_});
    }
  }

  bool poll() override {
    const bool complete = status_->pending == 0;
    if (const int peer = status_->disagreeing_peer; peer >= 0) {
      fail(comm::disagreement, peer, rank_);
    }
    return complete;
  }

private:
  std::shared_ptr<Switchboard> board_;
  int rank_;
  std::shared_ptr<Status> status_ = std::make_shared<Status>();
};

class LocalTransport final : public comm::Transport {
public:
  LocalTransport(std::shared_ptr<Switchboard> board, int rank, int size)
      : board_(std::move(board)), rank_(rank), size_(size) {}

  std::string_view name() const override { return "local"; }
  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool takes_device_memory() const override { return false; }

  std::unique_ptr<comm::Transfer> make_transfer() override {
    return std::make_unique<LocalTransfer>(board_, rank_);
  }

  std::unique_ptr<comm::Transport> open_control_lane() override {
    return std::make_unique<LocalTransport>(board_->control_lane(), rank_, size_);
  }

  void abort() override {} // nothing here ever waits, and postings keep their buffers

private:
  std::shared_ptr<Switchboard> board_;
  int rank_;
  int size_;
};

} // namespace

std::vector<std::unique_ptr<comm::Transport>> connect_local(int size) {
  const auto board = std::make_shared<Switchboard>();
  std::vector<std::unique_ptr<comm::Transport>> ranks;
  ranks.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks.push_back(std::make_unique<LocalTransport>(board, rank, size));
  }
  return ranks;
}

} // namespace tiga::transports
