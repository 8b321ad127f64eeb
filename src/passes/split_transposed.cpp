#include <algorithm>
#include <set>

#include <span>

#include "base/fail.hpp"
#include "ir/recording.hpp"
#include "ir/verifier.hpp"
#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using ir::ApplyRegion;
using ir::Op;
using ir::OpKind;
using ir::ValueId;
using ir::ValueIds;

class Splitter {
public:
  explicit Splitter(ir::Program& program) : program_(program) {}

  void run(ir::Region& region) {
    for (Op& op : std::exchange(region.ops, {})) {
      if (op.kind == OpKind::transpose && !transposed_.contains(op.operands[0])) {
        transposed_.insert(op.results[0]);
      }
      for (ir::Region& inner : op.regions) {
        run(inner);
      }
      std::optional<Op> rest;
      if (op.kind == OpKind::apply && transposed_.contains(op.operands[0])) {
        require_mergeable(op);
        rest = has_bare_states(op) ? std::nullopt : split(op);
      }
      region.ops.push_back(std::move(op));
      if (rest) {
        region.ops.push_back(std::move(*rest));
      }
    }
  }

  static bool passes_on(const ir::Region& region) { return region.yielded == region.arguments; }

  ir::Region passing_on(const ValueIds& like) {
    ValueIds values;
    for (const ValueId value : like) {
      values.push_back(program_.add_value(program_.tensor(value).item()));
    }
    return {values, {}, values};
  }

  static void require_mergeable(const Op& apply) {
    if (apply.attributes.scan() || !ir::partwise_folds(apply.region(ApplyRegion::combine))) {
      reject("{}: on several ranks or pages, a reducer over a transposed relation must add, or "
             "take the "
             "minimum or the maximum of, each part of its state",
             ir::describe(apply));
    }
  }

  static bool has_bare_states(const Op& apply) {
    const ir::Region& finalize = apply.region(ApplyRegion::finalize);
    const ir::Region& node = apply.region(ApplyRegion::node);
    return passes_on(finalize) && passes_on(node) && node.ops.empty() &&
           apply.attributes.texts("row_outputs") ==
               std::vector(finalize.arguments.size(), std::string(ir::kept_output));
  }

  /// Leaves `apply` with its states as results, and returns the map that finishes them.
  std::optional<Op> split(Op& apply) {
    ir::Region finalize = apply.region(ApplyRegion::finalize);
    const ir::Region node = apply.region(ApplyRegion::node);
    const std::vector<std::string> outputs = apply.attributes.texts("row_outputs");
    const std::vector<std::string> all_kept(finalize.arguments.size(),
                                            std::string(ir::kept_output));
    const std::string space = ir::row_space(program_, apply);
    const auto first_output = apply.results.end() - std::ssize(outputs);
    Op map{.kind = OpKind::map,
           .attributes = {{{"space", space}, {"row_outputs", outputs}}},
           .regions = {ir::Region()},
           .results = {first_output, apply.results.end()},
           .id = apply.id,
           .location = apply.location};
    apply.results.erase(first_output, apply.results.end());
    ir::Region& body = map.regions[0];
    for (const ValueId part : finalize.arguments) {
      ir::TensorType type = program_.tensor(part);
      type.space = space;
      body.ops.push_back({.kind = OpKind::at_row,
                          .operands = {apply.results.emplace_back(program_.add_value(type))},
                          .results = {part},
                          .id = apply.id,
                          .location = apply.location});
    }
    body.ops.insert(body.ops.end(), finalize.ops.begin(), finalize.ops.end());
    const auto link = [&](ValueIds& values) {
      for (ValueId& value : values) {
        const auto argument = std::ranges::find(node.arguments, value);
        if (argument != node.arguments.end()) {
          value = finalize.yielded[argument - node.arguments.begin()];
        }
      }
    };
    for (const Op& op : node.ops) {
      link(body.ops.emplace_back(op).operands);
    }
    link(body.yielded = node.yielded);

    for (const ApplyRegion which : {ApplyRegion::finalize, ApplyRegion::node}) {
      apply.regions[static_cast<std::size_t>(which)] = passing_on(finalize.arguments);
    }
    apply.attributes.entries["row_outputs"] = all_kept;
    return outputs.empty() ? std::nullopt : std::optional(std::move(map));
  }

private:
  ir::Program& program_;
  std::set<ValueId> transposed_;
};

} // namespace

ir::Program split_transposed(ir::Program program) {
  Splitter(program).run(program.body);
  ir::verify(program);
  return program;
}

Continued continued(ir::Program program, Op apply) {
  const std::optional<Op> finish = Splitter(program).split(apply);
  Continued steps;
  Op later = apply;
  const auto region = [&](ApplyRegion which) -> ir::Region& {
    return later.regions[static_cast<std::size_t>(which)];
  };
  const ir::Region& combine = region(ApplyRegion::combine);
  const std::size_t parts = combine.yielded.size();
  ir::Region so_far;
  for (const ValueId state : std::span(apply.results).last(parts)) {
    const ValueId part = combine.arguments[so_far.ops.size()];
    so_far.ops.push_back(
        {.kind = OpKind::at_row,
         .operands = {steps.carried.emplace_back(program.add_value(program.tensor(state)))},
         .results = {so_far.yielded.emplace_back(part)}});
  }
  if (apply.attributes.order() == Order::strict) {
    region(ApplyRegion::identity) = so_far;
  } else {
    region(ApplyRegion::node) = {
        {combine.arguments.begin() + std::ssize(so_far.ops), combine.arguments.end()},
        ir::joined(so_far.ops, combine.ops),
        combine.yielded};
  }
  program.body.ops = {apply, later};
  if (finish) {
    program.body.ops.push_back(*finish);
  }
  steps.program = std::move(program);
  return steps;
}

} // namespace tiga::passes
