#pragma once

#include "tests/support/support.hpp"

namespace tiga::test {

struct RandomProgram {
  Program program;
  Tensors inputs;

  /// An exact program rounds what it sums to small multiples of 1/4, so that no order of summing
  /// changes a bit. The others use exp, log and the like, and nothing that jumps.
  bool exact;
};

/// A program of random edge functions, reducers, node functions and loops, with inputs for `edges`.
RandomProgram random_program(Random& random, const Edges& edges);

} // namespace tiga::test
