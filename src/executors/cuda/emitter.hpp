#pragma once

#include "kernels/kernel.hpp"

namespace tiga::executors::cuda {

/// A kernel's words are a kernels::Launch and then its table.
inline constexpr std::size_t launch_words = sizeof(kernels::Launch) / sizeof(void*);

/// Whether the scratch of a block's teams is in shared memory, and not in Launch::scratch.
bool has_shared_scratch(const kernels::LoopFunction& function);

/// Whether a block's own memory fits beside that in `shared_bytes`, or is in Launch::block_memory.
bool has_shared_block(const kernels::LoopFunction& function, std::size_t shared_bytes);

/// CUDA C++ for a function that kernels::lower_for_gpu made.
std::string emit(const kernels::LoopFunction& function, std::size_t table_words,
                 std::size_t shared_bytes);

} // namespace tiga::executors::cuda
