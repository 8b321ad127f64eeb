#pragma once

#include <chrono>

namespace tiga {

/// Seconds on a clock that never jumps. Only differences mean anything.
inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

} // namespace tiga
