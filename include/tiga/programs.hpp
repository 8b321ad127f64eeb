#pragma once

// Ready-made programs. Each has one relation, and is written with the public builder.

#include "tiga/dtype.hpp"
#include "tiga/program.hpp"

namespace tiga::programs {

struct PageRankOptions {
  DType dtype = DType::float64;
  bool to_tolerance = true;
  bool deterministic = false;
};

/// PageRank as LDBC Graphalytics defines it: ranks start at 1/n, and the rank of vertices without
/// outgoing edges is spread over all.
///
/// It takes `damping` (float64) and `iterations` (int64), and gives `rank` for each node. With
/// `to_tolerance` it also takes `tolerance` (float64), stops once a step changes the ranks by no
/// more than that in the 1-norm, and also gives `iterations` and the last `change`.
Program pagerank(const PageRankOptions& options = {});

struct PropagateOptions {
  DType dtype = DType::float64;
  Shape features = {};
  bool weighted = true;
  bool from_ones = false;
  bool deterministic = false;
};

/// `x = A x`, repeated. It takes `steps` (int64), `weight` for each edge (float64) if `weighted`,
/// and `x` for each node unless `from_ones`. It gives `x`.
Program propagate(const PropagateOptions& options = {});

} // namespace tiga::programs
