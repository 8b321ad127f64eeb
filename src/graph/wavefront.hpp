#pragma once

// An order of a layout's blocks in which several steps of a loop use each while it is in cache.

#include <span>

#include "graph/layout.hpp"

namespace tiga::graph {

/// A block's visit in one step of a batch.
struct Turn {
  const Visit* visit;
  int step;
};

/// Turns that can run at once.
using Round = std::vector<Turn>;

/// Each step reads one copy of the state and writes the other. A block can therefore take a step
/// once its neighbours have taken the one before: the blocks that it reads, and that read it.
///
/// A block that takes part in an exchange waits for its step's turn, and holds back those around
/// it. So the messages are those of plain steps, and so are the bits of the result.
struct Wavefront {
  std::vector<Round> ahead; ///< These run in the batch's first step, by rising step in each round.
  std::vector<Round> rest;  ///< For each step, what is left of its interior.
};

/// Which blocks of a layout are neighbours. The layout must outlive it and its wavefronts.
class BlockGraph {
public:
  struct Bytes {
    std::int64_t of_edge; ///< That a step reads or writes.
    std::int64_t of_row;
  };

  /// The `layout` has the rows of `csr`, which is square, in their own order.
  BlockGraph(const Csr& csr, const Layout& layout, std::span<const std::uint32_t> sent_rows,
             Bytes bytes);

  /// The batch that leaves least to fetch into such a cache, or 1 if none gains much.
  int best_steps(std::int64_t cache_bytes, int threads) const;

  Wavefront wavefront(int steps, int threads) const;

private:
  struct Block {
    const Visit* interior = nullptr;
    std::int64_t first_row = 0;
    std::int64_t end_row = 0;
    std::int64_t bytes = 0;
    bool waits = false;
    std::vector<std::int64_t> neighbours; ///< With itself.
  };

  void find_neighbours(const Csr& csr);
  std::int64_t fetched_bytes(const Wavefront& order, std::int64_t cache_bytes) const;

  std::vector<Block> blocks_;
};

} // namespace tiga::graph
