#pragma once

#include <algorithm>
#include <map>

#include "comm/transfer.hpp"
#include "comm/waiting.hpp"
#include "tiga/error.hpp"

namespace tiga::comm {

class ControlChannel;

/// A transport under the watch of a control channel: each wait ends, with data or with an error.
/// After an error of the job, every call throws that error again.
class Communicator {
public:
  /// Collective.
  Communicator(Lanes lanes, Patience patience);

  /// Fails the job for the other ranks, unless close() came first.
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  int rank() const { return data_->rank(); }
  int size() const { return data_->size(); }
  Transport& transport() const { return *data_; }
  const Patience& patience() const { return patience_; }

  /// Collective. Finds the ranks of this host whose memory this one can write to.
  void share_memory(bool wanted);
  bool shares_memory_with(int peer) const { return !sharers_.empty() && sharers_[peer]; }
  bool all_share_memory() const { return std::ranges::count(sharers_, true) + 1 == size(); }

  /// Replaces the data lane, which served to set `transport` up. No other transfer may exist yet.
  void carry_data_on(std::unique_ptr<Transport> transport);

  /// The same for a transport that is made of the present one.
  void wrap_data_lane(FunctionRef<std::unique_ptr<Transport>(std::unique_ptr<Transport>)> wrap);

  /// Opens a collective call and returns the stamp of its messages. Every rank opens the same
  /// calls in the same order with the same `signature`, even if it has nothing to send. A stamp
  /// depends on all earlier calls too, so ranks that differed once never agree again.
  Stamp enter_call(std::uint64_t signature);

  /// Makes progress without blocking, and says whether `transfer` is complete.
  bool poll(Transfer& transfer, bool for_stream = false);

  /// Until the host can go on. Messages that a GPU moves itself are left for its stream to wait
  /// for.
  void wait(Transfer& transfer);

  /// Waits for this thread's work on `device`, which may itself be waiting for a peer.
  void finish(Device device, FunctionRef<void()> meanwhile);
  void finish(Device device) {
    finish(device, [] {});
  }

  /// One turn of a wait, for a caller that must let others use the communicator in between. When
  /// it is closed nothing tells a busy peer from a silent one, so the whole wait has the deadline.
  bool poll_or_pause(Transfer& transfer, Backoff& backoff);

  /// Starts one batch and waits for it.
  void exchange(std::span<const Message> sends, std::span<const Message> receives, Stamp stamp);

  /// Fails the job on every rank, and throws its error: `error`, unless an earlier one is known.
  [[noreturn]] void abort(const Error& error);
  bool failed() const;

  /// Throws the job's error, if it has one.
  void check() const;

  /// Collective. Leaves the job in good order. It fails if another rank still expects a call.
  /// Afterwards a rank may exit, or all may reopen() within the timeout of each other.
  void close();
  void reopen();
  bool closed() const { return closed_; }

private:
  /// Aborts with the exception being handled.
  [[noreturn]] void give_up();

  Patience patience_;
  std::unique_ptr<Transport> first_data_; // kept open, so that no peer takes its end for a death
  std::unique_ptr<Transport> data_;
  std::unique_ptr<ControlChannel> control_;
  std::unique_ptr<Transfer> blocking_transfer_;
  std::vector<bool> sharers_;
  std::map<Device, device::Event> stream_ends_;
  std::uint64_t calls_ = 0;
  Stamp last_stamp_ = 0;
  bool closed_ = false;
};

} // namespace tiga::comm
