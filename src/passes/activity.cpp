#include "passes/activity.hpp"

#include <algorithm>
#include <utility>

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

  void visit_loop(const ir::Op& loop) {
    const ir::Region& body = loop.regions.back();
    for (bool grew = true; std::exchange(grew, false);) {
      visit(body);
      for (std::size_t part = 0; part < body.arguments.size(); ++part) {
        if (!active[body.arguments[part]] && any({loop.operands[part + 1], body.yielded[part]})) {
          mark({body.arguments[part], loop.results[part]});
          grew = true;
        }
      }
    }
  }

  void visit(const ir::Region& region) {
    for (const ir::Op& op : region.ops) {
      const bool stops =
          op.kind == ir::OpKind::scalar && ir::info_of(op.scalar).derivative == nullptr;
      if (stops || !reads_active(op)) {
        continue;
      }
      if (op.kind == ir::OpKind::repeat || op.kind == ir::OpKind::while_loop) {
        visit_loop(op);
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
