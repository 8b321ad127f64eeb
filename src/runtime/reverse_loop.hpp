#pragma once

#include "runtime/loop.hpp"

namespace tiga::runtime {

/// A planned OpKind::reverse.
///
/// It keeps the state at the start of some stretches of steps, and goes back through those, last to
/// first, in the same way. With L such levels, n steps take about L passes forward, and L times the
/// L-th root of n states. L is the least for which those fit.
struct ReverseLoop {
  const ir::Op* op;
  const Buffer* count;
  Step forward;
  Step backward;
  bool reads_state;              ///< Whether `backward` does. That of a linear step may not.
  std::vector<bool> is_pageable; ///< For each part of the state.

  /// Collective.
  void run(comm::Communicator& comm, Scheduler& scheduler, Device device) const;
};

} // namespace tiga::runtime
