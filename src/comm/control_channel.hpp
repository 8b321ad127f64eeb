#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "comm/transfer.hpp"
#include "tiga/error.hpp"

namespace tiga::comm {

/// Watches the other ranks from a thread of its own, so that no wait lasts for ever.
///
/// A rank trades heartbeats with its neighbours. Each names the collective call that its sender
/// entered last. An error is passed on along the same links. The deadline is on silence: a rank
/// that is busy still sends heartbeats.
class ControlChannel {
public:
  ControlChannel(std::unique_ptr<Transport> lane, double timeout_seconds);
  ~ControlChannel();
  ControlChannel(const ControlChannel&) = delete;
  ControlChannel& operator=(const ControlChannel&) = delete;

  /// Starts the heartbeats.
  void open();

  void enter_call(std::uint64_t number, Stamp stamp);

  /// Throws the job's error, if it has one.
  void check() const;
  bool failed() const { return failed_.load(std::memory_order_acquire); }

  /// Gives the neighbours a moment to report an error.
  void await_error() const;

  /// Makes `error` the job's error, unless it has one, and returns once the neighbours were told.
  void abort(const Error& error);

  /// Ends the heartbeats. Every rank calls this after a barrier.
  void close();

private:
  struct Frame;
  struct Link;
  struct Call {
    std::uint64_t number = 0;
    Stamp stamp = 0;
  };

  void serve();
  void listen(Link& link, double listened);
  void speak(Link& link, bool closing);
  void set_error(const Error& error);
  void stop();

  std::unique_ptr<Transport> lane_;
  double timeout_;
  std::vector<Link> links_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::array<Call, 64> recent_calls_; // by number, modulo the size
  Call last_call_;
  std::optional<Error> error_;
  bool closing_ = false;
  std::atomic<bool> failed_ = false;
  std::thread thread_;
};

} // namespace tiga::comm
