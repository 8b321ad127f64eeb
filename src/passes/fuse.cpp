#include <algorithm>
#include <list>

#include "ir/products.hpp"
#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::ValueId;

/// Moves each operation on single items up to just after its operands, so that it does not stand
/// between an apply and the operations that could join that apply.
std::list<Op> hoist_item_ops(const ir::Program& program, std::vector<Op> ops) {
  const auto on_items = [&](const Op& op) {
    return op.is_tensor_op() && ir::row_space(program, op).empty();
  };
  std::list<Op> hoisted;
  for (Op& op : ops) {
    auto place = hoisted.end();
    if (on_items(op)) {
      const auto feeds_it = [&](const Op& earlier) {
        return std::ranges::find_first_of(earlier.results, op.operands) != earlier.results.end();
      };
      place = std::find_if(hoisted.rbegin(), hoisted.rend(), feeds_it).base();
      place = std::find_if_not(place, hoisted.end(), on_items);
    }
    hoisted.insert(place, std::move(op));
  }
  return hoisted;
}

/// Fuses one region. A host is a map or an apply that takes in tensor operations.
class Fuser {
public:
  explicit Fuser(ir::Program& program) : program_(program) {}

  void run(ir::Region& region) {
    products_ = ir::matrix_products(program_, region);
    for (Op& op : hoist_item_ops(program_, std::move(region.ops))) {
      if (op.is_tensor_op()) {
        join(host_for(op), op);
        continue;
      }
      if (op.is_loop()) {
        for (ir::Region& inner : op.regions) {
          Fuser(program_).run(inner);
        }
      }
      fused_.push_back(std::move(op));
      note_results(fused_.size() - 1);
    }
    region.ops = std::move(fused_);
  }

private:
  struct Origin {
    std::size_t position;
    std::optional<ValueId> item; ///< The value inside its host's node function, if it is kept.
  };

  void note_results(std::size_t position) {
    const Op& op = fused_[position];
    for (const ValueId result : op.results) {
      origins_[result] = {position, std::nullopt};
    }
    if (op.has_item_regions()) {
      const auto folds = op.attributes.outputs("row_outputs");
      const std::size_t first = op.results.size() - folds.size();
      for (std::size_t output = 0; output < folds.size(); ++output) {
        if (!folds[output]) {
          origins_[op.results[first + output]].item = op.regions.back().yielded[output];
        }
      }
    }
  }

  bool known_inside(ValueId value, std::size_t host) const {
    const auto found = origins_.find(value);
    return found == origins_.end() || found->second.position < host ||
           (found->second.position == host && found->second.item);
  }

  std::size_t host_for(const Op& op) {
    const std::string space = ir::row_space(program_, op);
    const auto last = std::find_if(fused_.rbegin(), fused_.rend(), [&](const Op& other) {
      return other.has_item_regions() && ir::row_space(program_, other) == space;
    });
    const std::size_t host = fused_.rend() - last - 1;
    if (last != fused_.rend() && !last->has_frontier &&
        (last->kind == OpKind::map || !products_.contains(op.results[0])) &&
        std::ranges::all_of(op.operands,
                            [&](ValueId value) { return known_inside(value, host); })) {
      return host;
    }
    fused_.push_back(
        {.kind = OpKind::map,
         .attributes = {{{"space", space}, {"row_outputs", std::vector<std::string>()}}},
         .regions = {ir::Region()},
         .id = op.id,
         .location = op.location});
    return fused_.size() - 1;
  }

  ValueId add_item_like(ValueId value) { return program_.add_value(program_.tensor(value).item()); }

  ValueId item_inside(std::size_t host, ValueId value, const Op& user) {
    if (const auto found = origins_.find(value); found != origins_.end()) {
      const auto& [position, item] = found->second;
      if (position == host && item) {
        return *item;
      }
    }
    if (!program_.tensor(value).has_rows()) {
      return value;
    }
    const ValueId item = add_item_like(value);
    fused_[host].regions.back().ops.push_back({.kind = OpKind::at_row,
                                               .operands = {value},
                                               .results = {item},
                                               .id = user.id,
                                               .location = user.location});
    return item;
  }

  void join(std::size_t position, const Op& op) {
    Op inner = op;
    for (ValueId& operand : inner.operands) {
      operand = item_inside(position, operand, op);
    }
    Op& host = fused_[position];
    ir::Region& node = host.regions.back();
    if (op.kind == OpKind::spread || op.kind == OpKind::reduce_rows) {
      node.yielded.push_back(inner.operands[0]);
    } else {
      inner.results = {node.yielded.emplace_back(add_item_like(op.results[0]))};
      node.ops.push_back(std::move(inner));
    }
    const bool folded = op.kind == OpKind::reduce_rows;
    std::vector<std::string> kinds = host.attributes.texts("row_outputs");
    kinds.emplace_back(folded ? name_of(op.attributes.fold()) : ir::kept_output);
    host.attributes.entries["row_outputs"] = std::move(kinds);
    host.results.push_back(op.results[0]);
    origins_[op.results[0]] = {position,
                               folded ? std::nullopt : std::optional(node.yielded.back())};
  }

  ir::Program& program_;
  std::set<ValueId> products_;
  std::vector<Op> fused_;
  std::map<ValueId, Origin> origins_;
};

} // namespace

ir::Program fuse(ir::Program program) {
  Fuser(program).run(program.body);
  return program;
}

} // namespace tiga::passes
