#include "comm/transfer.hpp"

#include <bit>
#include <list>
#include <mutex>

#include "base/fail.hpp"
#include "base/hash.hpp"

namespace tiga::comm {
namespace {

void keep_for_ever(Transfer&& transfer) {
  static std::mutex mutex;
  static auto* const kept = new std::list<Transfer>();
  const std::scoped_lock lock(mutex);
  kept->push_back(std::move(transfer));
}

} // namespace

bool are_neighbours(int one, int other, int size) {
  const auto distance = static_cast<unsigned>(std::abs(one - other));
  return distance > 0 && (std::has_single_bit(distance) || std::has_single_bit(size - distance));
}

Transfer::~Transfer() {
  if (!postings_.empty()) {
    keep_for_ever(std::move(*this));
  }
}

void Transfer::add(const Message& message, bool incoming, Stamp stamp) {
  const std::uint64_t size = message.bytes.size();
  held_.push_back(message.bytes);
  std::uint64_t offset = 0;
  do {
    const std::uint64_t piece = std::min(transport_->largest_message, size - offset);
    postings_.push_back({message.bytes.data() + offset, piece, mix(stamp, size), message.peer,
                         incoming, TIGA_PENDING});
    offset += piece;
  } while (offset < size);
}

void Transfer::start(std::span<const Message> sends, std::span<const Message> receives,
                     Stamp stamp) {
  ensure(postings_.empty(), "a transfer is complete before it starts again");
  for (const Message& message : receives) {
    add(message, true, stamp);
  }
  for (const Message& message : sends) {
    add(message, false, stamp);
  }
  if (!postings_.empty()) {
    transport_->post(postings_);
  }
}

bool Transfer::settled() {
  for (std::size_t index = settled_; index < postings_.size(); ++index) {
    const int status = std::atomic_ref(postings_[index].status).load(std::memory_order_acquire);
    if (status == TIGA_MISMATCH) {
      fail(disagreement, postings_[index].peer, transport_->rank());
    }
    settled_ += status == TIGA_DONE && index == settled_ ? 1 : 0;
  }
  return settled_ == postings_.size();
}

bool Transfer::poll() {
  if (!settled()) {
    transport_->progress();
    if (!settled()) {
      return false;
    }
  }
  postings_.clear();
  held_.clear();
  settled_ = 0;
  return true;
}

} // namespace tiga::comm
