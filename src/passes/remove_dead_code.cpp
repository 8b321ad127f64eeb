#include <algorithm>
#include <set>

#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using Live = std::set<ir::ValueId>;

void drop_dead_row_outputs(ir::Op& op, const Live& live) {
  std::vector<std::string> kinds = op.attributes.texts("row_outputs");
  ir::ValueIds& yielded = op.regions.back().yielded;
  const auto first_result = std::ssize(op.results) - std::ssize(kinds);
  for (auto output = std::ssize(kinds) - 1; output >= 0; --output) {
    if (!live.contains(op.results[first_result + output])) {
      op.results.erase(op.results.begin() + first_result + output);
      yielded.erase(yielded.begin() + output);
      kinds.erase(kinds.begin() + output);
    }
  }
  op.attributes.entries["row_outputs"] = kinds;
}

void sweep(ir::Region& region, Live& live) {
  live.insert(region.yielded.begin(), region.yielded.end());
  std::vector<ir::Op> kept;
  std::ranges::reverse(region.ops);
  for (ir::Op& op : region.ops) {
    if (std::ranges::none_of(op.results, [&](ir::ValueId value) { return live.contains(value); })) {
      continue;
    }
    if (op.has_item_regions()) {
      drop_dead_row_outputs(op, live);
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
