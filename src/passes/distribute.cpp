#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using ir::Op;
using ir::OpKind;

class Distributor {
public:
  explicit Distributor(ir::Program& program) : program_(program) {
    for (const ir::ValueId input : program.body.arguments) {
      if (const auto* type = std::get_if<ir::RelationType>(&program.types[input])) {
        shared_out_.insert({type->sources, type->destinations, type->edges});
      }
    }
  }

  void run(ir::Region& region) {
    for (Op& op : std::exchange(region.ops, {})) {
      check(op);
      for (ir::Region& inner : op.regions) {
        if (op.is_loop()) {
          run(inner);
        }
      }
      const std::vector<Op> totals = totals_of(op);
      region.ops.push_back(std::move(op));
      region.ops.insert(region.ops.end(), totals.begin(), totals.end());
    }
  }

private:
  void check(const Op& op) const {
    if (op.kind == OpKind::all_reduce) {
      reject("{}: a program for a whole graph has no all_reduce", ir::describe(op));
    }
    if (op.kind == OpKind::regroup &&
        (shared_out_.contains(program_.tensor(op.operands[0]).space) ||
         shared_out_.contains(program_.tensor(op.results[0]).space))) {
      reject("{}: it depends on the order of the nodes or edges, which a job does not have",
             ir::describe(op));
    }
  }

  /// Gives `op` new results for its folds, and returns what makes the old ones of those.
  std::vector<Op> totals_of(Op& op) {
    std::vector<Op> totals;
    if ((!op.is_tensor_op() && !op.has_item_regions()) ||
        !shared_out_.contains(ir::row_space(program_, op))) {
      return totals;
    }
    for (std::size_t index = 0; const std::optional<Fold>& fold : ir::result_folds(op)) {
      ir::ValueId& result = op.results[index++];
      if (fold) {
        const ir::ValueId total = std::exchange(result, program_.add_value(program_.types[result]));
        totals.push_back({.kind = OpKind::all_reduce,
                          .operands = {result},
                          .attributes = {{{"fold", std::string(name_of(*fold))}}},
                          .results = {total},
                          .id = op.id,
                          .location = op.location});
      }
    }
    return totals;
  }

  ir::Program& program_;
  std::set<std::string> shared_out_; // the spaces of which a rank has only some rows
};

} // namespace

ir::Program distribute(ir::Program program) {
  Distributor(program).run(program.body);
  return program;
}

} // namespace tiga::passes
