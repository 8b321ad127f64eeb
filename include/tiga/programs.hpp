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

/// Takes `source`, a boolean for each node. Gives `depth`, the fewest edges on a path from a source
/// as an int64, which is the largest one if there is none; and `iterations`.
Program bfs();

/// The same with `weight` (float64) for each edge if `weighted`, and else with weights of 1. It
/// gives `distance`, which is infinite if there is no path. A negative weight is an input error.
Program sssp(DType dtype = DType::float64, bool weighted = true);

/// Takes an int64 `id` for each node, and gives `component`: the least id in its weak component.
Program wcc();

struct CgOptions {
  DType dtype = DType::float64;
  bool weighted = true;
  bool jacobi = true;
  bool from_ones = false; ///< Whether `b` is the matrix times a vector of ones, and no input.
  bool deterministic = false;
};

/// Conjugate gradients for `A x = b`, from zero, where row i of A has the weights of node i's
/// edges.
///
/// It takes `b`, `weight` (float64) if `weighted`, a distinct int64 `id` for each node with
/// `jacobi`, `tolerance` (float64) and `iterations` (int64). It gives `x`, `iterations`, and
/// `residual` relative to the norm of `b`. It fails if that does not reach the tolerance, or if A
/// shows that it is not positive definite.
Program cg(const CgOptions& options = {});

} // namespace tiga::programs
