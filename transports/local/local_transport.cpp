#include "transports/local/local_transport.hpp"

#include <cstring>
#include <map>
#include <mutex>

namespace tiga::transports {
namespace {

using comm::Posting;

/// The postings between all ranks that wait for their counterparts. Whoever posts second does the
/// copy, so a send completes only once it is received, as a large MPI message does.
class Switchboard {
public:
  void post(int from, int to, Posting& posting) {
    std::unique_lock lock(mutex_);
    std::vector<Posting*>& waiting = waiting_[{from, to}];
    if (waiting.empty() || waiting.front()->incoming == posting.incoming) {
      waiting.push_back(&posting);
      return;
    }
    Posting& other = *waiting.front();
    waiting.erase(waiting.begin());
    lock.unlock();
    const bool incoming = posting.incoming != 0;
    deliver(incoming ? other : posting, incoming ? posting : other);
  }

private:
  static void deliver(Posting& send, Posting& receive) {
    const bool matches = send.stamp == receive.stamp && send.size == receive.size;
    if (matches && send.size > 0) {
      std::memcpy(receive.data, send.data, send.size);
    }
    comm::settle(send);
    comm::settle(receive, matches);
  }

  std::mutex mutex_;
  std::map<std::pair<int, int>, std::vector<Posting*>> waiting_;
};

class LocalTransport final : public comm::Transport {
public:
  LocalTransport(std::shared_ptr<Switchboard> board, int rank, int size)
      : board_(std::move(board)), rank_(rank), size_(size) {}

  std::string_view name() const override { return "local"; }
  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void post(std::span<Posting> batch) override {
    for (Posting& posting : batch) {
      const bool incoming = posting.incoming != 0;
      board_->post(incoming ? posting.peer : rank_, incoming ? rank_ : posting.peer, posting);
    }
  }

  void progress() override {}

private:
  std::shared_ptr<Switchboard> board_;
  int rank_;
  int size_;
};

} // namespace

std::vector<comm::Lanes> connect_local(int size) {
  const auto data = std::make_shared<Switchboard>();
  const auto control = std::make_shared<Switchboard>();
  std::vector<comm::Lanes> ranks;
  ranks.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks.push_back({std::make_unique<LocalTransport>(data, rank, size),
                     std::make_unique<LocalTransport>(control, rank, size)});
  }
  return ranks;
}

} // namespace tiga::transports
