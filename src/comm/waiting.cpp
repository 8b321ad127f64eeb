#include "comm/waiting.hpp"

#include <thread>

#include "base/clock.hpp"

namespace tiga::comm {

void Backoff::pause() {
  constexpr int most_spins = 64;
  constexpr double yielding_seconds = 0.1;
  constexpr double interrupt_seconds = 0.05;
  if (spins_ < most_spins) {
    began_ = ++spins_ == most_spins ? now() : 0;
    return;
  }
  waited_ = now() - began_;
  if (patience_.interrupt && waited_ - last_interrupt_ > interrupt_seconds) {
    last_interrupt_ = waited_;
    patience_.interrupt();
  }
  if (waited_ < yielding_seconds) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

} // namespace tiga::comm
