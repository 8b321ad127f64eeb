#include <algorithm>
#include <set>

#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using Live = std::set<ir::ValueId>;

/// The outputs that `attribute` lists are the last values that `region` yields, and are the results
/// from `first_result` on.
void drop_dead_outputs(ir::Op& op, const std::string& attribute, ir::Region& region,
                       std::int64_t first_result, const Live& live) {
  std::vector<std::string> kinds = op.attributes.texts(attribute);
  const auto first_yielded = std::ssize(region.yielded) - std::ssize(kinds);
  for (auto output = std::ssize(kinds) - 1; output >= 0; --output) {
    if (!live.contains(op.results[first_result + output])) {
      op.results.erase(op.results.begin() + first_result + output);
      region.yielded.erase(region.yielded.begin() + first_yielded + output);
      kinds.erase(kinds.begin() + output);
    }
  }
  op.attributes.entries[attribute] = kinds;
}

void sweep(ir::Region& region, Live& live) {
  live.insert(region.yielded.begin(), region.yielded.end());
  std::vector<ir::Op> kept;
  std::ranges::reverse(region.ops);
  for (ir::Op& op : region.ops) {
    if (op.kind != ir::OpKind::require &&
        std::ranges::none_of(op.results, [&](ir::ValueId value) { return live.contains(value); })) {
      continue;
    }
    if (op.has_item_regions() && !op.has_frontier) {
      ir::Region& node = op.regions.back();
      drop_dead_outputs(op, "row_outputs", node, std::ssize(op.results) - std::ssize(node.yielded),
                        live);
    }
    if (op.kind == ir::OpKind::apply) {
      drop_dead_outputs(op, "edge_outputs", op.regions.front(), 0, live);
    }
    live.insert(op.operands.begin(), op.operands.end());
    for (ir::Region& inner : op.regions) {
      sweep(inner, live);
    }
    kept.push_back(std::move(op));
  }
  std::ranges::reverse(kept);
  region.ops = std::move(kept);
}

} // namespace

ir::Program remove_dead_code(ir::Program program) {
  Live live;
  sweep(program.body, live);
  return program;
}

} // namespace tiga::passes
