#pragma once

#include <cstdint>

namespace tiga {

/// What an executable has cost this rank, over all its runs so far.
struct Statistics {
  double prepare_seconds = 0; ///< Planning, building layouts, and putting edge fields into them.
  double compile_seconds = 0;
  double compute_seconds = 0;
  double overlap_seconds = 0;      ///< Of computing, the time in which a halo was on its way.
  std::int64_t halo_bytes = 0;     ///< Sent in halo exchanges.
  std::int64_t steps = 0;          ///< Of the outermost loops, with those before a checkpoint.
  std::int64_t frontier_edges = 0; ///< The edges that loops with a frontier have visited, at most.
  std::int64_t pages = 1;          ///< The most that one pass over a graph took.
};

} // namespace tiga
