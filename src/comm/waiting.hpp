#pragma once

#include <functional>

namespace tiga::comm {

/// How a rank waits for others.
struct Patience {
  /// How long a peer may be silent, and how long the ranks may take to meet.
  double timeout_seconds = 60;
  /// Called some 20 times a second in a long wait, on the waiting thread. It may throw to end it.
  std::function<void()> interrupt = {};
};

/// Paces a loop that polls: it spins at first, then yields the core, and then sleeps.
class Backoff {
public:
  explicit Backoff(const Patience& patience) : patience_(patience) {}

  void pause();

  /// Whether the wait has lasted longer than the timeout.
  bool overdue() const { return waited_ > patience_.timeout_seconds; }

private:
  const Patience& patience_;
  int spins_ = 0;
  double began_ = 0;
  double waited_ = 0;
  double last_interrupt_ = 0;
};

} // namespace tiga::comm
