#pragma once

#include "graph/layout.hpp"
#include "ir/ir.hpp"
#include "kernels/loop_ir.hpp"

namespace tiga::kernels {

/// The first words of a kernel's table. Each is a pointer or an int64.
enum class Word : std::uint8_t {
  rows,
  edges,
  owned_sources,
  row_starts,
  sources,
  edge_ids,
  run_starts,
  runs,
  offsets,
  segment_rows,
  origins,
  places,
  patterns,
};

/// Where the other words of a kernel's table are: the operation's reads with their ghosts, its
/// results, and the reducer state of rows that wait for their ghosts. A folded result has an item
/// for each block, and the caller folds those in order.
struct TableShape {
  std::size_t reads = 0;
  std::size_t results = 0;
  std::size_t states = 0;

  static std::size_t word(Word which) { return static_cast<std::size_t>(which); }
  static std::size_t read(std::size_t index) { return word(Word::patterns) + 1 + (2 * index); }
  static std::size_t ghosts(std::size_t index) { return read(index) + 1; }
  std::size_t result(std::size_t index) const { return read(reads) + index; }
  std::size_t state(std::size_t index) const { return result(results) + index; }
  std::size_t size() const { return state(states); }
};

/// What launching a kernel needs to know of its operation.
struct Interface {
  struct FoldedResult {
    std::size_t index;
    Fold fold;
    ir::TensorType type;
  };

  TableShape shape;
  std::vector<ir::TensorType> states; ///< Of an apply's reducer. A map has none.
  std::vector<FoldedResult> folded;
};

Interface interface_of(const ir::Program& program, const ir::Op& op);

/// The layout that suits an apply. Only a `repeated` one earns back an expensive layout.
graph::LayoutKind choose_layout(const ir::Program& program, const ir::Op& apply, bool repeated);

/// A function that runs one graph::Visit of a map, or of an apply over a layout with `traits`.
LoopFunction lower(const ir::Program& program, const ir::Op& op, const graph::LayoutTraits& traits,
                   int vector_bytes);

/// What a GPU's kernel has in place of a graph::Visit. A map needs only its `scratch`.
struct Launch {
  std::int64_t bundle_count = 0;
  const std::byte* bundles = nullptr; ///< This and the next two are those of a graph::Pass.
  const std::byte* pieces = nullptr;
  const std::byte* places = nullptr;
  std::int64_t resumes = 0; ///< As in graph::Visit.
  std::int64_t merges = 0;
  std::byte* scratch = nullptr;      ///< For every team, if it does not fit in shared memory.
  std::byte* block_memory = nullptr; ///< The same for every block.
};

/// Whether pieces of an apply's rows can be reduced on their own.
bool splits_rows(const ir::Op& apply);

/// A function for each thread of a Launch. A folded result has an item for each warp, or if it is
/// a tiled one for each block.
LoopFunction lower_for_gpu(const ir::Program& program, const ir::Op& op,
                           const graph::LayoutTraits& traits);

} // namespace tiga::kernels
