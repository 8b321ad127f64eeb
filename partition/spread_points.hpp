#pragma once

// Points of which each rank has its own, however they lie.

#include "graph/pairs.hpp"
#include "partition/local_graph.hpp"

namespace tiga::partition {

struct SpreadPairs {
  LocalGraph local; ///< The ranks' points are numbered in turn.
  std::optional<Tensor> shifts;
};

/// Collective. graph::within_radius among the points of all ranks, for this one's. There is one
/// cutoff, or one for each of those. The `cell` must be the same on all ranks.
SpreadPairs within_radius(comm::Communicator& comm, const Tensor& positions, const Tensor& cutoffs,
                          const std::optional<Tensor>& cell, bool exclude_self);

/// Collective. A rank for each point, so that all get about as many, in a box of their own.
Array<std::uint32_t> compact_owners(comm::Communicator& comm, const Tensor& positions);

} // namespace tiga::partition
