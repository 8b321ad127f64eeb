// Finds each relation's graph, the size of each space, and the order of its rows.

#include <set>

#include "base/fail.hpp"
#include "device/rows.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {

using ir::OpKind;
using ir::ValueId;

void Planner::declare_space(const std::string& space, std::int64_t count) {
  const std::int64_t known = spaces_.try_emplace(space, Rows{count}).first->second.count;
  if (known != count || count < 0) {
    reject("the space {} cannot have both {} and {} rows", excerpt(space), known, count);
  }
}

void Planner::bind_relations(const Graphs& graphs) {
  for (const auto& [space, count] : options_.extents) {
    declare_space(space, count);
  }
  for (std::size_t input = 0; input < program_.input_names.size(); ++input) {
    const ValueId value = program_.body.arguments[input];
    if (const auto* type = std::get_if<ir::RelationType>(&program_.types[value])) {
      PreparedGraph* graph = graphs.at(program_.input_names[input]);
      const partition::LocalGraph& local = graph->local();
      relations_[value] = {graph};
      declare_space(type->sources, local.owned_sources());
      declare_space(type->destinations, local.rows());
      declare_space(type->edges, local.edges());
    }
  }
  ir::walk(program_.body, [&](const ir::Op& op) {
    if (op.kind == OpKind::transpose) {
      const BoundRelation original = relations_.at(op.operands[0]);
      relations_[op.results[0]] = {original.graph, !original.transposed};
    }
  });
}

const Planner::Rows& Planner::rows_of(const std::string& space) const {
  const auto found = spaces_.find(space);
  if (found == spaces_.end()) {
    reject("the space {} belongs to no relation, and its size is not given", excerpt(space));
  }
  return found->second;
}

void Planner::choose_node_orders() {
  std::set<ValueId> traversed;
  std::set<ValueId> repeated;
  for (const ir::Op& outer : program_.body.ops) {
    const auto visit = [&](const ir::Op& op) {
      if (op.kind == OpKind::apply || op.kind == OpKind::in_degree ||
          op.kind == OpKind::out_degree) {
        traversed.insert(op.operands[0]);
      }
      // Outside a loop each run has to renumber its fields, which only slices earn back.
      if (op.kind == OpKind::apply &&
          (outer.is_loop() ||
           executor_.choose_layout(program_, op, options_.repeated) == graph::LayoutKind::sliced)) {
        repeated.insert(op.operands[0]);
      }
    };
    visit(outer);
    for (const ir::Region& region : outer.regions) {
      ir::walk(region, visit);
    }
  }
  // Nodes can be renumbered only if nothing else has rows in their spaces.
  std::multiset<std::string> claims;
  ir::walk(program_.body, [&](const ir::Op& op) {
    if (op.kind == OpKind::regroup || op.kind == OpKind::least_in_component ||
        follows_frontier(op)) {
      claims.insert(program_.tensor(op.results[0]).space);
    }
    if (op.kind == OpKind::regroup) {
      claims.insert(program_.tensor(op.operands[0]).space);
    }
  });
  for (const ValueId value : traversed) {
    const ir::RelationType& type = program_.relation(value);
    claims.merge(std::set{type.sources, type.destinations});
    claims.insert(type.edges);
  }
  for (const ValueId value : traversed) {
    const ir::RelationType& type = program_.relation(value);
    BoundRelation& relation = relations_.at(value);
    relation.order = &relation.graph->node_order(
        repeated.contains(value) && !relation.transposed &&
        claims.count(type.sources) + claims.count(type.destinations) == 2);
    if (const IndexArray old_rows(relation.order->renumbering.old_rows); !old_rows.empty()) {
      spaces_.at(type.sources).old_rows = spaces_.at(type.destinations).old_rows =
          device::on_device(device_, old_rows);
    }
  }
}

} // namespace tiga::runtime
