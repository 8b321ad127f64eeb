#pragma once

#include "launch/options.hpp"

namespace tiga::launch {

/// Collective. Runs a command and returns its summary. `warn` is called on every rank.
std::string run_command(Runtime& runtime, const Options& options,
                        const std::function<void(const std::string&)>& warn);

} // namespace tiga::launch
