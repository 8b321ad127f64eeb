#include <algorithm>
#include <set>

#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using ir::Op;

/// Moves operations from a loop's `region` to the end of `outside`.
void hoist(const ir::Program& program, ir::Region& region, std::vector<Op>& outside) {
  std::set<ir::ValueId> varying(region.arguments.begin(), region.arguments.end());
  std::vector<bool> moves;
  for (const Op& op : region.ops) {
    const auto varies = [&](ir::ValueId value) { return varying.contains(value); };
    moves.push_back(!op.is_loop() && op.kind != ir::OpKind::require &&
                    std::ranges::none_of(ir::inputs_of(op), varies));
    if (!moves.back()) {
      varying.insert(op.results.begin(), op.results.end());
    }
  }

  std::set<ir::ValueId> stored;
  for (std::size_t index = region.ops.size(); index-- > 0;) {
    const Op& op = region.ops[index];
    if (op.is_tensor_op() && program.tensor(op.results[0]).has_rows() &&
        !stored.contains(op.results[0])) {
      moves[index] = false;
    }
    if (moves[index] || !op.is_tensor_op()) {
      std::ranges::copy(ir::inputs_of(op), std::inserter(stored, stored.end()));
    }
  }
  for (std::size_t index = 0; Op& op : std::exchange(region.ops, {})) {
    (moves[index++] ? outside : region.ops).push_back(std::move(op));
  }
}

void visit(const ir::Program& program, ir::Region& region) {
  for (Op& op : std::exchange(region.ops, {})) {
    for (ir::Region& inner : op.regions) {
      if (op.is_loop()) {
        visit(program, inner);
        hoist(program, inner, region.ops);
      }
    }
    region.ops.push_back(std::move(op));
  }
}

} // namespace

ir::Program hoist_invariants(ir::Program program) {
  visit(program, program.body);
  return program;
}

} // namespace tiga::passes
