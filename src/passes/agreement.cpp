#include <algorithm>

#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

struct Spread {
  std::vector<bool> differs;
  bool grew = true;

  void pass_on(ir::ValueId from, ir::ValueId to) {
    if (differs[from] && !differs[to]) {
      differs[to] = grew = true;
    }
  }

  void visit(const ir::Region& region) {
    for (const ir::Op& op : region.ops) {
      if (op.kind == ir::OpKind::repeat || op.kind == ir::OpKind::while_loop) {
        visit_loop(op);
      } else if (op.kind != ir::OpKind::all_reduce) {
        for (const ir::ValueId input : ir::inputs_of(op)) {
          std::ranges::for_each(op.results, [&](ir::ValueId result) { pass_on(input, result); });
        }
      }
    }
  }

  void visit_loop(const ir::Op& loop) {
    for (const ir::Region& region : loop.regions) {
      for (std::size_t part = 0; part < region.arguments.size(); ++part) {
        pass_on(loop.operands[part + 1], region.arguments[part]);
        pass_on(loop.regions.back().yielded[part], region.arguments[part]);
        pass_on(region.arguments[part], loop.results[part]);
      }
      visit(region);
    }
  }
};

} // namespace

std::vector<bool> values_that_differ(const ir::Program& program) {
  Spread spread;
  for (const ir::Type& type : program.types) {
    const auto* tensor = std::get_if<ir::TensorType>(&type);
    spread.differs.push_back(tensor == nullptr || tensor->has_rows());
  }
  while (std::exchange(spread.grew, false)) {
    spread.visit(program.body);
  }
  return spread.differs;
}

} // namespace tiga::passes
