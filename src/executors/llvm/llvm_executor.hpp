#pragma once

#include "runtime/executor.hpp"

namespace tiga::executors {

/// Compiles each map and apply for this processor, and runs its blocks on the scoped threads.
const runtime::Executor& llvm_executor();

} // namespace tiga::executors
