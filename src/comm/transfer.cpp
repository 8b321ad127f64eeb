#include "comm/transfer.hpp"

#include <bit>
#include <list>
#include <mutex>
#include <utility>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "device/memory.hpp"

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

Buffer Transfer::staged(const Buffer& on_gpu, bool incoming) {
  staged_from_ = on_gpu.device();
  stages_.resize(std::max(stages_.size(), ++stages_in_use_));
  Stage& stage = stages_[stages_in_use_ - 1];
  if (stage.pinned.size() < on_gpu.size()) {
    stage.pinned = device::pinned_buffer(on_gpu.device(), on_gpu.size());
  }
  Buffer on_host = stage.pinned.slice(0, on_gpu.size());
  if (incoming) {
    stage.target = on_gpu;
  } else {
    device::copy(on_host, on_gpu);
  }
  return on_host;
}

void Transfer::add(const Message& message, bool incoming, Stamp stamp) {
  stamp = mix(stamp, message.bytes.size());
  Buffer bytes = held_.emplace_back(message.bytes);
  if (const std::optional<Device> gpu = transport_->gpu();
      bytes.device().is_gpu() && bytes.size() > 0) {
    if (gpu && gpu != bytes.device()) {
      reject("the transport serves {}, but the data is on {}", name_of(*gpu),
             name_of(bytes.device()));
    }
    if (gpu) {
      on_gpu_.push_back({bytes.data(), bytes.size(), stamp, message.peer, incoming, TIGA_PENDING});
    }
    bytes = gpu ? Buffer() : staged(bytes, incoming);
  }
  std::uint64_t offset = 0;
  do {
    const std::uint64_t piece = std::min(transport_->largest_message, bytes.size() - offset);
    postings_.push_back(
        {bytes.data() + offset, piece, stamp, message.peer, incoming, TIGA_PENDING});
    offset += piece;
  } while (offset < bytes.size());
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
  // Also for receives alone: the last batch's may still be on their way out of the same memory.
  device::finish(std::exchange(staged_from_, {}).value_or(Device()));
  if (!postings_.empty()) {
    transport_->post(postings_);
  }
  if (const std::optional<Device> gpu = transport_->gpu(); gpu && !on_gpu_.empty()) {
    transport_->post_on_gpu(on_gpu_, done_on_gpu_ ? *done_on_gpu_ : done_on_gpu_.emplace(*gpu));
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

bool Transfer::poll(bool for_stream) {
  if (!settled()) {
    transport_->progress();
    if (!settled()) {
      return false;
    }
  }
  if (done_on_gpu_ && !on_gpu_.empty()) {
    if (for_stream) {
      done_on_gpu_->precede();
    } else if (!done_on_gpu_->reached()) {
      return false;
    }
  }
  for (Stage& stage : std::span(stages_).first(std::exchange(stages_in_use_, 0))) {
    device::copy(std::exchange(stage.target, {}), stage.pinned);
  }
  on_gpu_.clear();
  postings_.clear();
  held_.clear();
  settled_ = 0;
  return true;
}

} // namespace tiga::comm
