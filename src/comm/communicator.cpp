#include "comm/communicator.hpp"

#include <thread>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "comm/collectives.hpp"
#include "comm/control_channel.hpp"

namespace tiga::comm {

Communicator::Communicator(std::unique_ptr<Transport> transport, double timeout_seconds)
    : transport_(std::move(transport)),
      control_(std::make_unique<ControlChannel>(transport_->open_control_lane(), timeout_seconds)),
      blocking_transfer_(transport_->make_transfer()) {}

Communicator::~Communicator() {
  if (!closed_ && size() > 1) {
    transport_->abort();
  }
}

Stamp Communicator::enter_call(std::uint64_t signature) {
  control_->check();
  if (closed_) {
    reject("the runtime is closed");
  }
  const Stamp stamp = mix(signature, ++calls_);
  control_->enter_call(calls_, stamp);
  return stamp;
}

bool Communicator::poll(Transfer& transfer) {
  try {
    // What has arrived counts even if a peer failed since: it may be an error that all agreed on.
    if (transfer.poll()) {
      return true;
    }
    control_->check();
    return false;
  } catch (...) {
    abort(current_error());
  }
}

void Communicator::wait(Transfer& transfer) {
  constexpr int spins = 64;
  constexpr double yielding_seconds = 0.1;
  for (int spin = 0; spin < spins; ++spin) {
    if (poll(transfer)) {
      return;
    }
  }
  const double start = now();
  while (!poll(transfer)) {
    if (now() - start < yielding_seconds) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

void Communicator::exchange(std::span<const Message> sends, std::span<const Message> receives,
                            Stamp stamp) {
  blocking_transfer_->start(sends, receives, stamp);
  wait(*blocking_transfer_);
}

void Communicator::abort(const Error& error) {
  control_->abort(error);
  transport_->abort();
  control_->check();
  broken_invariant("an aborted job has an error");
}

bool Communicator::failed() const {
  return control_->failed();
}

void Communicator::close() {
  if (!closed_) {
    barrier(*this, "close");
    control_->close();
    closed_ = true;
  }
}

} // namespace tiga::comm
