#include <algorithm>

#include "ir/products.hpp"
#include "ir/type_rules.hpp"
#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::ValueId;
using ir::ValueIds;

constexpr std::int64_t least_hoisted_size = 16;

/// What a value depends on, as bits. Outside an edge function, any row counts as an edge.
enum Reach : std::uint8_t { nothing = 0, source = 1, row = 2, edge = 4 };

/// The sum over `axis` of `vector` along it times `matrix`.
struct Layer {
  ValueId vector;
  ValueId matrix;
  std::int64_t axis;
  ir::ScalarOp multiply;
  bool matrix_first;
};

class Hoister {
public:
  explicit Hoister(ir::Program& program) : program_(program) {}

  void visit(ir::Region& region) {
    for (Op& op : std::exchange(region.ops, {})) {
      if (op.is_loop()) {
        for (ir::Region& inner : op.regions) {
          visit(inner);
        }
      }
      outside_ = &region.ops;
      if (op.kind == OpKind::apply && !op.attributes.scan()) {
        for (Op& inner : std::exchange(op.regions[0].ops, {})) {
          take(std::move(inner), op.regions[0].ops);
        }
      }
      take(std::move(op), region.ops);
    }
  }

private:
  void take(Op op, std::vector<Op>& ops) {
    if (const std::optional<Layer> layer = layer_of(op)) {
      origin_ = op;
      if (const std::optional<ValueId> result = rewritten(*layer, ops)) {
        op.kind = OpKind::reshape;
        op.operands = {*result};
        op.attributes = {{{"shape", program_.tensor(op.results[0]).shape}}};
      }
    }
    append(std::move(op), ops);
  }

  void append(Op op, std::vector<Op>& ops) {
    if (op.regions.empty() && op.results.size() == 1) {
      makers_.emplace(op.results[0], op);
    }
    if (&ops != outside_) {
      int reach = op.kind == OpKind::at_source ? source : op.kind == OpKind::at_row ? row : edge;
      if (op.is_tensor_op()) {
        reach = nothing;
        for (const ValueId operand : op.operands) {
          reach |= reach_of(operand);
        }
      }
      reaches_[op.results[0]] = reach;
    }
    ops.push_back(std::move(op));
  }

  ValueId emit(Op op, std::vector<Op>& ops) {
    op.id = origin_.id;
    op.location = origin_.location;
    const ValueId result = program_.add_value(ir::result_types(program_, op).at(0));
    op.results = {result};
    append(std::move(op), ops);
    return result;
  }

  int reach_of(ValueId value) const {
    const auto found = reaches_.find(value);
    return found != reaches_.end()             ? found->second
           : program_.tensor(value).has_rows() ? edge
                                               : nothing;
  }

  const Op* maker(ValueId value, OpKind kind) const {
    const auto found = makers_.find(value);
    return found != makers_.end() && found->second.kind == kind ? &found->second : nullptr;
  }

  ValueId before(OpKind kind, ValueId value) const {
    while (const Op* made = maker(value, kind)) {
      value = made->operands[0];
    }
    return value;
  }

  std::optional<Layer> layer_of(const Op& sum) const {
    const Op* product = sum.kind == OpKind::reduce && sum.attributes.fold() == Fold::sum
                            ? maker(sum.operands[0], OpKind::scalar)
                            : nullptr;
    if (product == nullptr || !ir::is_product(*product)) {
      return std::nullopt;
    }
    const Shape& shape = program_.tensor(product->results[0]).shape;
    const std::int64_t axis = sum.attributes.integer("axis");
    if (shape.size() != 2 || shape[axis] == 1 || element_count(shape) < least_hoisted_size) {
      return std::nullopt;
    }
    for (const int side : {0, 1}) {
      const ValueId matrix = before(OpKind::broadcast, product->operands[side]);
      const ValueId vector = before(OpKind::broadcast, product->operands[1 - side]);
      const ir::TensorType& type = program_.tensor(vector);
      if (reach_of(matrix) == nothing && program_.tensor(matrix).shape == shape &&
          reach_of(vector) != nothing && type.item_size() == shape[axis] &&
          type.shape.back() == (axis == 0 ? 1 : shape[1])) {
        return Layer{before(OpKind::reshape, vector), matrix, axis, product->scalar, side == 0};
      }
    }
    return std::nullopt;
  }

  /// A value of an edge function that depends on one end at most, for all nodes at that end.
  ValueId outside(ValueId value) {
    if (!reaches_.contains(value)) {
      return value;
    }
    if (!hoisted_.contains(value)) {
      Op op = makers_.at(value);
      std::ranges::transform(op.operands, op.operands.begin(),
                             [&](ValueId operand) { return outside(operand); });
      hoisted_[value] = op.is_field_read() ? op.operands[0] : emit(op, *outside_);
    }
    return hoisted_[value];
  }

  ValueId multiplied(const Layer& layer, ValueId vector, ValueId matrix, std::vector<Op>& ops) {
    const Shape column{program_.tensor(vector).item_size(), 1};
    ValueIds factors{emit({OpKind::reshape, {}, {vector}, {{{"shape", column}}}}, ops), matrix};
    if (layer.matrix_first) {
      std::swap(factors[0], factors[1]);
    }
    const ValueId product = emit({OpKind::scalar, layer.multiply, factors}, ops);
    return emit({OpKind::reduce, {}, {product}, {{{"axis", 0}, {"fold", "sum"}}}}, ops);
  }

  std::optional<ValueId> rewritten(const Layer& layer, std::vector<Op>& ops) {
    const auto is_of_one_end = [&](ValueId value) {
      return reach_of(value) == source || reach_of(value) == row;
    };
    const Op* joined = maker(layer.vector, OpKind::concat);
    const ValueIds parts = joined != nullptr && program_.tensor(layer.vector).shape.size() == 1 &&
                                   std::ranges::any_of(joined->operands, is_of_one_end)
                               ? joined->operands
                               : ValueIds{layer.vector};
    if (layer.axis == 0 && std::ranges::none_of(parts, is_of_one_end)) {
      return std::nullopt;
    }
    ValueId matrix = outside(layer.matrix);
    if (layer.axis == 1) {
      matrix = emit({OpKind::permute, {}, {matrix}, {{{"axes", Shape{1, 0}}}}}, *outside_);
    }
    std::map<int, ValueId> sums; // by the end that they are computed at, or else `edge`
    const auto add = [&](int place, ValueId term) {
      if (const auto [sum, is_first] = sums.try_emplace(place, term); !is_first) {
        sum->second = emit({OpKind::scalar, ir::ScalarOp::add, {sum->second, term}},
                           place == edge ? ops : *outside_);
      }
    };
    for (std::int64_t end = 0; const ValueId part : parts) {
      const std::int64_t begin = std::exchange(end, end + program_.tensor(part).item_size());
      const ir::Attributes stretch{{{"axis", 0}, {"begin", begin}, {"end", end}}};
      const ValueId rows =
          parts.size() == 1 ? matrix : emit({OpKind::slice, {}, {matrix}, stretch}, *outside_);
      if (is_of_one_end(part)) {
        add(reach_of(part), multiplied(layer, outside(part), rows, *outside_));
      } else {
        add(edge, multiplied(layer, part, rows, ops));
      }
    }
    for (const auto& [end, read] : {std::pair(source, OpKind::at_source), {row, OpKind::at_row}}) {
      if (sums.contains(end)) {
        add(edge, emit({read, {}, {sums[end]}}, ops));
      }
    }
    return sums.at(edge);
  }

  ir::Program& program_;
  std::vector<Op>* outside_ = nullptr;
  Op origin_;
  std::map<ValueId, Op> makers_;
  std::map<ValueId, int> reaches_; // of the values in edge functions
  std::map<ValueId, ValueId> hoisted_;
};

} // namespace

ir::Program hoist_products(ir::Program program) {
  Hoister(program).visit(program.body);
  return remove_dead_code(std::move(program));
}

} // namespace tiga::passes
