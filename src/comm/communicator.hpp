#pragma once

#include "comm/transport.hpp"
#include "tiga/error.hpp"

namespace tiga::comm {

class ControlChannel;

/// A transport under the watch of a control channel: each wait ends, with data or with an error.
/// After an error of the job, every call throws that error again.
class Communicator {
public:
  /// Collective. A peer that is silent for `timeout_seconds` fails the job.
  Communicator(std::unique_ptr<Transport> transport, double timeout_seconds);

  /// Fails the job for the other ranks, unless close() came first.
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  int rank() const { return transport_->rank(); }
  int size() const { return transport_->size(); }
  std::string_view transport_name() const { return transport_->name(); }
  std::unique_ptr<Transfer> make_transfer() { return transport_->make_transfer(); }

  /// Opens a collective call and returns the stamp of its messages. Every rank opens the same
  /// calls in the same order with the same `signature`, even if it has nothing to send.
  Stamp enter_call(std::uint64_t signature);

  /// Makes progress without blocking, and says whether `transfer` is complete.
  bool poll(Transfer& transfer);
  void wait(Transfer& transfer);

  /// Starts one batch and waits for it.
  void exchange(std::span<const Message> sends, std::span<const Message> receives, Stamp stamp);

  /// Fails the job on every rank, and throws its error: `error`, unless an earlier one is known.
  [[noreturn]] void abort(const Error& error);
  bool failed() const;

  /// Collective. Leaves the job in good order. It fails if another rank still expects a call.
  void close();

private:
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<ControlChannel> control_;
  std::unique_ptr<Transfer> blocking_transfer_;
  std::uint64_t calls_ = 0;
  bool closed_ = false;
};

} // namespace tiga::comm
