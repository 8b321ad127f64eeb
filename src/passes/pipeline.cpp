#include "ir/verifier.hpp"
#include "passes/passes.hpp"

namespace tiga::passes {

ir::Program optimize(ir::Program program) {
  program = hoist_products(std::move(program));
  program = hoist_invariants(std::move(program));
  program = find_frontiers(std::move(program));
  program = remove_dead_code(std::move(program));
  program = merge_siblings(std::move(program));
  program = fuse(std::move(program));
  program = sink_constants(std::move(program));
  program = remove_dead_code(std::move(program)); // what only fused operations read is not stored
  ir::verify(program);
  return program;
}

} // namespace tiga::passes
