#pragma once

// Which operations compute many edges or rows at once, and how.

#include "ir/ir.hpp"

namespace tiga::kernels {

/// What a tile is computed by: one thread of the CPU, or a block of a GPU's.
struct Machine {
  int threads = 1;
  int vector_bytes = 16;

  bool is_gpu() const { return threads > 1; }
};

struct Tiling {
  Machine machine;
  std::int64_t rows;        ///< Or edges, in the tile of a matrix product.
  std::int64_t sources = 0; ///< That the rows of a tile of ranges meet at once.
};

/// How many independent parts an apply's items have along their first axis, as attention has heads.
/// A tile takes one at a time.
std::int64_t heads_of(const ir::Program& program, const ir::Op& apply);

/// Whether an apply can run over graph::LayoutKind::tiles. Its reducer must give the state of many
/// edges at once: each part is folded, or is a sum of shares that depend on folded parts alone.
bool can_tile(const ir::Program& program, const ir::Op& apply);

} // namespace tiga::kernels
