#include "comm/communicator.hpp"

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "comm/collectives.hpp"
#include "comm/control_channel.hpp"
#include "comm/shared_memory.hpp"

namespace tiga::comm {

Communicator::Communicator(Lanes lanes, Patience patience)
    : patience_(std::move(patience)), data_(std::move(lanes.data)),
      control_(
          std::make_unique<ControlChannel>(std::move(lanes.control), patience_.timeout_seconds)),
      blocking_transfer_(std::make_unique<Transfer>(*data_)) {
  control_->open();
}

Communicator::~Communicator() {
  if (!closed_ && size() > 1) {
    data_->abort();
  }
}

void Communicator::share_memory(bool wanted) {
  sharers_ = find_memory_sharers(*this, wanted);
}

void Communicator::carry_data_on(std::unique_ptr<Transport> transport) {
  first_data_ = std::exchange(data_, std::move(transport));
  blocking_transfer_ = std::make_unique<Transfer>(*data_);
}

void Communicator::wrap_data_lane(
    FunctionRef<std::unique_ptr<Transport>(std::unique_ptr<Transport>)> wrap) {
  data_ = wrap(std::move(data_));
  blocking_transfer_ = std::make_unique<Transfer>(*data_);
}

Stamp Communicator::enter_call(std::uint64_t signature) {
  control_->check();
  if (closed_) {
    reject("the runtime is closed");
  }
  last_stamp_ = mix(last_stamp_, signature);
  control_->enter_call(++calls_, last_stamp_);
  return last_stamp_;
}

void Communicator::give_up() {
  const Error error = current_error();
  if (error.peer_fault() == PeerFault::connection && !closed_) {
    // The peer may have left because of another's fault, which the control channel will tell.
    control_->await_error();
  }
  abort(error);
}

bool Communicator::poll(Transfer& transfer, bool for_stream) {
  try {
    // What has arrived counts even if a peer failed since: it may be an error that all agreed on.
    if (transfer.poll(for_stream)) {
      return true;
    }
    control_->check();
    return false;
  } catch (...) {
    give_up();
  }
}

bool Communicator::poll_or_pause(Transfer& transfer, Backoff& backoff) {
  if (poll(transfer, true)) {
    return true;
  }
  try {
    backoff.pause();
    if (closed_ && backoff.overdue()) {
      fail(PeerFault::silence, "rank {} has waited {:g} s for rank {}", rank(),
           patience_.timeout_seconds, transfer.awaited_peer());
    }
    return false;
  } catch (...) {
    give_up();
  }
}

void Communicator::wait(Transfer& transfer) {
  for (Backoff backoff(patience_); !poll_or_pause(transfer, backoff);) {
  }
}

void Communicator::finish(Device device, FunctionRef<void()> meanwhile) {
  if (!device.is_gpu() || size() == 1) {
    return device::finish(device);
  }
  try {
    const device::Event& end = stream_ends_.try_emplace(device, device).first->second;
    end.record();
    for (Backoff backoff(patience_); !end.reached(); backoff.pause()) {
      meanwhile();
      data_->progress();
      control_->check();
    }
    data_->progress(); // work that failed can end too
  } catch (...) {
    give_up();
  }
}

void Communicator::exchange(std::span<const Message> sends, std::span<const Message> receives,
                            Stamp stamp) {
  blocking_transfer_->start(sends, receives, stamp);
  wait(*blocking_transfer_);
}

void Communicator::abort(const Error& error) {
  control_->abort(error);
  data_->abort();
  control_->check();
  broken_invariant("an aborted job has an error");
}

bool Communicator::failed() const {
  return control_->failed();
}

void Communicator::check() const {
  control_->check();
}

void Communicator::close() {
  if (!closed_) {
    barrier(*this, "close");
    control_->close();
    closed_ = true;
  }
}

void Communicator::reopen() {
  control_->check();
  if (std::exchange(closed_, false)) {
    control_->open();
  }
}

} // namespace tiga::comm
