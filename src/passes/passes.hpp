#pragma once

#include "ir/ir.hpp"

namespace tiga::passes {

/// Drops the operations, and the row outputs of maps and applies, that no output depends on.
ir::Program remove_dead_code(ir::Program program);

/// Moves every tensor operation into the node function of an apply or a map. An operation joins
/// the last one over the same rows if all that it reads is known there, so that a chain of them is
/// one pass over memory.
ir::Program fuse(ir::Program program);

/// Gives each item region its own copy of the constants that it uses, so that they fold into code.
ir::Program sink_constants(ir::Program program);

/// The passes that come before compiling, in order. Only maps and applies compute afterwards.
ir::Program optimize(ir::Program program);

} // namespace tiga::passes
