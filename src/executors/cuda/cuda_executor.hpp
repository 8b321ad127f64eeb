#pragma once

#include "runtime/executor.hpp"

/// The entry point of the module "cuda". It throws if there is no such GPU.
extern "C" const tiga::runtime::Executor* tiga_cuda_executor(int ordinal);
