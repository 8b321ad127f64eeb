#pragma once

// The command `run`. All of this is collective.

#include "launch/computations.hpp"

namespace tiga::launch {

/// The command's job, if it has one, with the values of --param. It tells `reading` what that
/// needs.
std::optional<JobFile> read_job(Runtime& runtime, const Options& options, ReadOptions& reading);

Computation computation_of(Runtime& runtime, const Options& options, const JobFile& job,
                           const Graph& graph);

/// The input `name`, whose rows must have as many values as an `item`, with rows of that shape.
Tensor with_item(Runtime& runtime, const std::string& name, const Tensor& field, Shape item);

} // namespace tiga::launch
