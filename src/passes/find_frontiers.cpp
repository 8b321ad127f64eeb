#include <algorithm>
#include <array>
#include <cmath>

#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using ir::ApplyRegion;
using ir::Op;
using ir::OpKind;
using ir::ScalarOp;
using ir::ValueId;
using ir::ValueIds;

bool is_scalar(const Op* op, ScalarOp which) {
  return op != nullptr && op->kind == OpKind::scalar && op->scalar == which;
}

/// Looks at one part of one loop's state.
class Finder {
public:
  Finder(ir::Program& program, ir::Region& body, std::size_t part)
      : program_(program), body_(body), old_(body.arguments[part]), new_(body.yielded[part]) {}

  void run() {
    const Op* update = maker_of(new_);
    if ((!is_scalar(update, ScalarOp::minimum) && !is_scalar(update, ScalarOp::maximum)) ||
        std::ranges::count(update->operands, old_) != 1 ||
        std::ranges::count(body_.yielded, new_) != 1) {
      return;
    }
    fold_ = update->scalar == ScalarOp::minimum ? Fold::min : Fold::max;
    Op* apply = maker_of(update->operands[update->operands[0] == old_ ? 1 : 0]);
    if (apply == nullptr || !is_relaxation(*apply)) {
      return;
    }
    const ValueIds counts{program_.add_value(ir::TensorType{DType::int64}),
                          program_.add_value(ir::TensorType{DType::int64})};
    take_in_update(*apply, counts);
    std::erase_if(body_.ops,
                  [&](const Op& op) { return op.kind == OpKind::scalar && op.results[0] == new_; });
    use_counts(counts);
  }

private:
  Op* maker_of(ValueId value) const {
    const auto op = std::ranges::find_if(
        body_.ops, [&](const Op& each) { return std::ranges::count(each.results, value) > 0; });
    return op == body_.ops.end() ? nullptr : &*op;
  }

  bool is_relaxation(const Op& apply) const {
    if (apply.kind != OpKind::apply || apply.results.size() != 1 || apply.attributes.scan() ||
        apply.attributes.order() != Order::free ||
        !apply.attributes.texts("edge_outputs").empty() ||
        program_.tensor(apply.results[0]) != program_.tensor(old_) ||
        program_.tensor(old_).item_size() != 1 || !program_.tensor(old_).has_rows() ||
        ir::count_uses(program_)[apply.results[0]] != 1 ||
        ir::partwise_folds(apply.region(ApplyRegion::combine)) != std::vector{fold_} ||
        ir::contains(apply.region(ApplyRegion::edge), OpKind::edge_id)) {
      return false;
    }
    const auto passes_on = [&](ApplyRegion which) {
      return apply.region(which).yielded == apply.region(which).arguments;
    };
    const auto stays = [&](const ir::Read& read) {
      return read == ir::Read{old_, ir::Access::source} ||
             (maker_of(read.value) == nullptr &&
              std::ranges::count(body_.arguments, read.value) == 0);
    };
    const ir::RelationType& spaces = program_.relation(apply.operands[0]);
    return spaces.sources == spaces.destinations && starts_from_nothing(apply) &&
           std::ranges::all_of(
               std::array{ApplyRegion::lift, ApplyRegion::finalize, ApplyRegion::node},
               passes_on) &&
           std::ranges::all_of(ir::reads_of(program_, apply), stays);
  }

  /// Whether the reducer's identity loses against everything.
  bool starts_from_nothing(const Op& apply) const {
    const std::vector<Op>& ops = apply.region(ApplyRegion::identity).ops;
    if (ops.empty() || ops[0].kind != OpKind::constant ||
        std::ranges::count(ops, OpKind::broadcast, &Op::kind) + 1 != std::ssize(ops) ||
        ops.back().results != apply.region(ApplyRegion::identity).yielded ||
        (ops.size() > 1 && (ops.size() > 2 || ops[1].operands != ops[0].results))) {
      return false;
    }
    const DType dtype = program_.tensor(old_).dtype;
    if (is_floating(dtype)) {
      const double value = ops[0].attributes.real("value");
      return std::isinf(value) && (value > 0) == (fold_ == Fold::min);
    }
    const std::int64_t highest = dtype == DType::int32 ? INT32_MAX : INT64_MAX;
    return ops[0].attributes.integer("value") == (fold_ == Fold::min ? highest : -highest - 1);
  }

  void take_in_update(Op& apply, const ValueIds& counts) {
    ir::Region& node = apply.regions.back();
    const ir::TensorType item = program_.tensor(old_).item();
    const auto add = [&](Op op, const ir::TensorType& type) {
      op.results = {program_.add_value(type)};
      op.id = apply.id;
      op.location = apply.location;
      return node.ops.emplace_back(std::move(op)).results[0];
    };
    const ir::TensorType flag{DType::boolean, item.shape};
    const auto count = [&](ValueId holds) {
      const ValueId one = add({.kind = OpKind::cast,
                               .operands = {holds},
                               .attributes = {{{"dtype", std::string("int64")}}}},
                              {DType::int64, item.shape});
      return add({.kind = OpKind::reshape, .operands = {one}, .attributes = {{{"shape", Shape()}}}},
                 {DType::int64});
    };
    const ValueId before = add({.kind = OpKind::at_row, .operands = {old_}}, item);
    const ValueId after =
        add({OpKind::scalar, ir::scalar_op_of(fold_), {before, node.arguments[0]}}, item);
    const ValueId same = add({OpKind::scalar, ScalarOp::equal, {before, after}}, flag);
    node.yielded = {after,
                    count(add({OpKind::scalar, ScalarOp::less, ascending(before, after)}, flag)),
                    count(add({OpKind::scalar, ScalarOp::logical_not, {same}}, flag))};
    apply.attributes.entries["row_outputs"] =
        std::vector<std::string>{std::string(ir::kept_output), "sum", "sum"};
    apply.results = {new_, counts[0], counts[1]};
    apply.has_frontier = true;
  }

  ValueIds ascending(ValueId before, ValueId after) const {
    return fold_ == Fold::min ? ValueIds{after, before} : ValueIds{before, after};
  }

  /// Which of the counts is that of the rows in which `flags` is true, if any.
  std::optional<ValueId> count_of(ValueId flags, const ValueIds& counts) const {
    const Op* test = maker_of(flags);
    if (is_scalar(test, ScalarOp::less) && test->operands == ascending(old_, new_)) {
      return counts[0];
    }
    const Op* same = is_scalar(test, ScalarOp::logical_not) ? maker_of(test->operands[0]) : nullptr;
    if (is_scalar(same, ScalarOp::equal) &&
        std::ranges::is_permutation(same->operands, ValueIds{old_, new_})) {
      return counts[1];
    }
    return std::nullopt;
  }

  /// A sum over the rows' flags would take as long as all of them in each step.
  void use_counts(const ValueIds& counts) {
    for (Op& op : body_.ops) {
      const Op* cast = op.kind == OpKind::reduce_rows ? maker_of(op.operands[0]) : nullptr;
      if (cast == nullptr || cast->kind != OpKind::cast || op.attributes.fold() != Fold::sum ||
          !program_.tensor(op.results[0]).shape.empty()) {
        continue;
      }
      if (const std::optional<ValueId> count = count_of(cast->operands[0], counts)) {
        op.kind = OpKind::cast;
        op.operands = {*count};
        op.attributes = cast->attributes;
      }
    }
  }

  ir::Program& program_;
  ir::Region& body_;
  ValueId old_;
  ValueId new_;
  Fold fold_ = Fold::min;
};

void visit(ir::Program& program, ir::Region& region) {
  for (Op& op : region.ops) {
    if (op.kind == OpKind::repeat || op.kind == OpKind::while_loop) {
      ir::Region& body = op.regions.back();
      visit(program, body);
      for (std::size_t part = 0; part < body.arguments.size(); ++part) {
        Finder(program, body, part).run();
      }
    }
  }
}

} // namespace

ir::Program find_frontiers(ir::Program program) {
  visit(program, program.body);
  return program;
}

Messages messages_of(ir::Program& program, const Op& apply) {
  const std::string space = program.relation(apply.operands[0]).edges;
  const auto add_field = [&](ValueId like) {
    ir::TensorType type = program.tensor(like);
    type.space = space;
    return program.add_value(type);
  };
  Messages messages{
      {.kind = OpKind::map,
       .attributes = {{{"space", space},
                       {"row_outputs", std::vector{std::string(ir::kept_output)}}}},
       .regions = {apply.region(ApplyRegion::edge)},
       .results = {add_field(apply.results[0])},
       .id = apply.id,
       .location = apply.location},
      {},
      std::ranges::find(apply.regions.back().ops, OpKind::at_row, &Op::kind)->operands[0]};
  for (Op& op : messages.map.regions[0].ops) {
    if (op.is_field_read()) {
      const ir::Read read{op.operands[0], ir::access_of(op)};
      op.kind = OpKind::at_row;
      op.operands = {add_field(read.value)};
      messages.fields.emplace(op.operands[0], read);
    }
  }
  return messages;
}

} // namespace tiga::passes
