#pragma once

#include "launch/options.hpp"

namespace tiga::launch {

/// Collective. Tests the forward and the reverse halo, times a link, and returns the summary. Every
/// rank that was given a report writes it, and then all throw if a value was wrong.
std::string check(Runtime& runtime, const Options& options);

} // namespace tiga::launch
