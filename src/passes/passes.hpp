#pragma once

#include "ir/ir.hpp"

namespace tiga::passes {

/// Drops the operations, and the outputs of maps and applies, that no output depends on.
ir::Program remove_dead_code(ir::Program program);

/// Moves what is the same in every step out of its loop, unless that would only store what a kernel
/// computes on its way.
ir::Program hoist_invariants(ir::Program program);

/// Computes once a node what an edge function multiplies by a parameter matrix, as far as that
/// depends on one end alone. Any such product then sums over the matrix's first axis, so that its
/// rows are read whole. Nothing dead is left.
ir::Program hoist_products(ir::Program program);

/// Finds each loop that has `x = min(x, apply(x))`, or the same with max, where a message depends
/// on the source's `x` and on invariants. Only the edges of sources that changed can then change
/// anything. Such an apply gets `has_frontier`, and the results that FrontierResult lists; counts
/// of the changed rows are taken from those. It can still be run like any other.
ir::Program find_frontiers(ir::Program program);

/// The new `x`, and this rank's int64 number of rows in which it beats and differs from the old.
enum class FrontierResult : std::uint8_t { next, better, unequal };

/// The edge function of such an apply as a map, over rows that stand for edges.
struct Messages {
  ir::Op map;
  std::map<ir::ValueId, ir::Read> fields; ///< What the apply reads for each field of the map.
  ir::ValueId old_values;                 ///< The `x` that the apply starts from.
};
Messages messages_of(ir::Program& program, const ir::Op& apply);

/// Makes one operation of applies over one relation, and of all_reduces, that do not depend on each
/// other. They then share their traversal and their messages.
ir::Program merge_siblings(ir::Program program);

/// See tiga::distribute.
ir::Program distribute(ir::Program program);

/// By value: whether it can differ between ranks whose inputs without rows are the same.
std::vector<bool> values_that_differ(const ir::Program& program);

/// Moves every tensor operation into the node function of an apply or a map. An operation joins
/// the last one over the same rows if all that it reads is known there, so that a chain of them is
/// one pass over memory. A matrix product joins only a map, which can take many rows at once.
ir::Program fuse(ir::Program program);

/// Gives each item region its own copy of the constants that it uses, so that they fold into code.
/// A cast of one number counts as one, since it is not worth a kernel.
ir::Program sink_constants(ir::Program program);

/// Prepares for differentiating by the inputs at the positions `wrt`. An apply that they reach is
/// left with an edge function and a reduction: a scan, or one with a share. The rest of it, and
/// each such map, becomes tensor operations.
ir::Program unfuse(const ir::Program& program, const std::vector<std::size_t>& wrt);

/// For several ranks, after all other passes. Each rank has only some edges of a transposed
/// relation's row, so an apply over one is left to give its states, which the runtime folds across
/// ranks. A map then does the rest.
ir::Program split_transposed(ir::Program program);

/// See tiga::Derivative.
struct Derivative {
  ir::Program forward;
  ir::Program backward;
  ir::Program joint;
};

/// Reverse mode, by the floating-point inputs at the positions `wrt`.
Derivative differentiate(const ir::Program& original, const std::vector<std::size_t>& wrt);

/// The passes that come before compiling, in order. Only maps and applies compute afterwards.
ir::Program optimize(ir::Program program);

/// An apply in three steps, for a row whose edges come a part at a time. The program's body has
/// the apply for the first part, that for each later one, and perhaps a map that finishes the row.
/// The applies end in bare states, and the second goes on from the values `carried`.
struct Continued {
  ir::Program program;
  ir::ValueIds carried;
};

Continued continued(ir::Program program, ir::Op apply);

} // namespace tiga::passes
