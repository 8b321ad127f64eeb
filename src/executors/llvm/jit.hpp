#pragma once

#include "graph/layout.hpp"
#include "kernels/loop_ir.hpp"

namespace tiga::executors::llvm {

using MachineCode = void (*)(const std::uintptr_t* table, const graph::Visit* visit,
                             std::byte* scratch);

/// Machine code for this processor, or for the one that $TIGA_TARGET_CPU names. It is looked up by
/// content in this process and in the disk cache before it is compiled, and is never unloaded.
/// Any thread may call this.
MachineCode compile_for_host(const kernels::LoopFunction& function);

/// Of the widest vectors that it uses.
int vector_bytes();

/// The optimised LLVM IR that compile_for_host makes of `function`, or its assembly.
std::string listing(const kernels::LoopFunction& function, bool assembly);

} // namespace tiga::executors::llvm
