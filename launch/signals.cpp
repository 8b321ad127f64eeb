#include "launch/signals.hpp"

#include <atomic>
#include <csignal>

namespace tiga::launch {
namespace {

std::atomic<bool> is_polled = false;
std::atomic<bool> saves = false;
std::atomic<bool> stops = false;

void note_signal(int number) {
  (number == SIGUSR1 ? saves : stops) = true;
  if (number == SIGTERM && !is_polled) {
    std::signal(SIGTERM, SIG_DFL);
    std::raise(SIGTERM);
  }
}

} // namespace

void catch_signals() {
  std::signal(SIGUSR1, note_signal);
  std::signal(SIGTERM, note_signal);
}

SignalWatch::~SignalWatch() {
  is_polled = false;
}

CheckpointRequest SignalWatch::poll() {
  is_polled = true;
  if (stops) {
    return CheckpointRequest::save_and_stop;
  }
  return saves.exchange(false) ? CheckpointRequest::save : CheckpointRequest::none;
}

} // namespace tiga::launch
