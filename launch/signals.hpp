#pragma once

#include "tiga/checkpoints.hpp"

namespace tiga::launch {

/// From now on SIGUSR1 asks for a checkpoint. So does SIGTERM while a SignalWatch is being polled;
/// at other times there is nothing to save, and it ends the process as usual.
void catch_signals();

class SignalWatch {
public:
  SignalWatch() = default;
  ~SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;

  /// What has been asked for since the last call.
  static CheckpointRequest poll();
};

} // namespace tiga::launch
