#pragma once

#include "runtime/executor.hpp"

namespace tiga::executors {

/// The oracle: it interprets a program as it was written, and folds each row in edge order on one
/// thread. It shares no pass and no lowering with the executors that compile.
const runtime::Executor& reference_executor();

} // namespace tiga::executors
