#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace tiga {

enum class CheckpointRequest : std::uint8_t { none, save, save_and_stop };

/// Saves the state of a program's outermost loops between their steps, in HDF5, so that a run can
/// go on from there on any number of ranks. The program has one relation, which is square, and the
/// parts of its state that have no rows are the same on all ranks.
///
/// A run that resumes computes again what comes before the saved loop.
struct CheckpointOptions {
  std::string path;       ///< All ranks can read it. Without `resume`, it must not exist.
  std::int64_t every = 0; ///< In steps. With 0 it saves only on request.
  /// Whether to go on from `path` if that exists. One of another program, graph or inputs is an
  /// input error.
  bool resume = false;
  /// Asked when a loop starts and at least every 8 steps. Any rank's request counts, and one to
  /// stop ends the run with a failure.
  std::function<CheckpointRequest()> poll = {};
  std::function<void(const std::string&)> note = {}; ///< Is told whether the run resumed.
};

} // namespace tiga
