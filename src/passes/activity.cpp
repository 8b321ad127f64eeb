#include "passes/activity.hpp"

#include <algorithm>

namespace tiga::passes {
namespace {

struct Activity {
  const ir::Program& program;
  std::vector<bool> active = std::vector<bool>(program.types.size());

  bool any(const ir::ValueIds& values) const {
    return std::ranges::any_of(values, [&](ir::ValueId value) { return active[value]; });
  }

  void mark(const ir::ValueIds& values) {
    for (const ir::ValueId value : values) {
      active[value] = is_floating(program.tensor(value).dtype);
    }
  }

  bool reads_active(const ir::Op& op) const {
    return any(op.operands) || std::ranges::any_of(op.regions, [&](const ir::Region& region) {
             return any(region.yielded) ||
                    std::ranges::any_of(region.ops,
                                        [&](const ir::Op& inner) { return reads_active(inner); });
           });
  }

  void visit(const ir::Region& region) {
    for (const ir::Op& op : region.ops) {
      const bool stops =
          op.kind == ir::OpKind::scalar && ir::info_of(op.scalar).derivative == nullptr;
      if (stops || !reads_active(op)) {
        continue;
      }
      for (const ir::Region& inner : op.regions) {
        mark(inner.arguments);
        visit(inner);
      }
      mark(op.results);
    }
  }
};

} // namespace

std::vector<bool> active_values(const ir::Program& program, const std::vector<std::size_t>& wrt) {
  Activity activity{program};
  for (const std::size_t input : wrt) {
    activity.mark({program.body.arguments.at(input)});
  }
  activity.visit(program.body);
  return activity.active;
}

} // namespace tiga::passes
