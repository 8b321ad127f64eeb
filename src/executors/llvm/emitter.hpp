#pragma once

#include <llvm-c/Core.h>

#include "kernels/loop_ir.hpp"

namespace tiga::executors::llvm {

/// Spells `function` in `module` as `void kernel(table, visit, scratch)`.
///
/// exp, log and the like become calls of SLEEF's functions for vectors of `vector_bytes`, whatever
/// their own number of lanes, and products are never fused into sums. So an element gets the same
/// bits in a vector's body as in its tail.
LLVMValueRef emit(const kernels::LoopFunction& function, LLVMModuleRef module, int vector_bytes);

} // namespace tiga::executors::llvm
