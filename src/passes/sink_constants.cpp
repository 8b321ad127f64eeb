#include <algorithm>
#include <set>

#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

class Sinker {
public:
  explicit Sinker(ir::Program& program) : program_(program) {}

  void visit(ir::Region& region) {
    for (ir::Op& op : region.ops) {
      for (ir::Region& inner : op.regions) {
        if (op.has_item_regions()) {
          sink_into(inner);
        } else {
          visit(inner);
        }
      }
      if (op.kind == ir::OpKind::map && ir::row_space(program_, op).empty()) {
        note_constant_results(op);
      }
    }
  }

private:
  void note_constant_results(const ir::Op& map) {
    const ir::Region& region = map.regions[0];
    std::set<ir::ValueId> defined;
    for (const ir::Op& op : region.ops) {
      const auto yielded = std::ranges::find(region.yielded, op.results[0]);
      const bool casts_a_number = op.kind == ir::OpKind::cast &&
                                  !defined.contains(op.operands[0]) &&
                                  program_.tensor(op.results[0]).item_size() == 1;
      defined.insert(op.results[0]);
      if ((op.kind == ir::OpKind::constant || casts_a_number) && yielded != region.yielded.end()) {
        constants_.emplace(map.results[yielded - region.yielded.begin()], op);
      }
    }
  }

  void sink_into(ir::Region& region) {
    std::vector<ir::Op> copies;
    const auto replace = [&](ir::ValueIds& values) {
      for (ir::ValueId& value : values) {
        if (const auto constant = constants_.find(value); constant != constants_.end()) {
          value = program_.add_value(program_.types[value]);
          copies.emplace_back(constant->second).results = {value};
        }
      }
    };
    for (ir::Op& op : region.ops) {
      replace(op.operands);
    }
    replace(region.yielded);
    region.ops.insert(region.ops.begin(), copies.begin(), copies.end());
  }

  ir::Program& program_;
  std::map<ir::ValueId, ir::Op> constants_;
};

} // namespace

ir::Program sink_constants(ir::Program program) {
  Sinker(program).visit(program.body);
  return program;
}

} // namespace tiga::passes
