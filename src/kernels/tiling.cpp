#include "kernels/tiling.hpp"

#include <algorithm>
#include <span>

namespace tiga::kernels {
namespace {

using ir::ApplyRegion;
using ir::OpKind;

/// Of one head. A tile keeps such an item for each of its edges.
constexpr std::int64_t most_tiled_elements = 1024;

/// Those that a tile evaluates.
std::span<const ir::Region> reducing_regions(const ir::Op& apply) {
  return std::span(apply.regions).first(static_cast<std::size_t>(ApplyRegion::finalize));
}

bool keeps_heads_apart(const ir::Program& program, const ir::Op& op, std::int64_t heads) {
  const auto shape_of = [&](ir::ValueId value) -> auto& { return program.tensor(value).shape; };
  const auto has_heads = [&](ir::ValueId value) {
    return !shape_of(value).empty() && shape_of(value)[0] == heads;
  };
  const ir::ValueId result = op.results[0];
  if (!has_heads(result)) {
    return std::ranges::none_of(op.operands, has_heads);
  }
  switch (op.kind) {
  case OpKind::reshape:
    return has_heads(op.operands[0]);
  case OpKind::permute:
    return op.attributes.integers("axes")[0] == 0;
  case OpKind::slice:
  case OpKind::concat:
  case OpKind::reduce:
    return op.attributes.integer("axis") != 0;
  default:
    return std::ranges::all_of(op.operands, [&](ir::ValueId operand) {
      return !has_heads(operand) || shape_of(operand).size() == shape_of(result).size();
    });
  }
}

bool reduces_in_bulk(const ir::Op& apply) {
  const ir::Region& share = apply.region(ApplyRegion::share);
  const auto folds = ir::folds_of_parts(apply.region(ApplyRegion::combine));
  const auto is_used = [&](ir::ValueId value) {
    return std::ranges::count(share.yielded, value) > 0 ||
           std::ranges::any_of(share.ops, [&](const ir::Op& op) {
             return std::ranges::count(op.operands, value) > 0;
           });
  };
  if (ir::partwise_folds(apply.region(ApplyRegion::combine))) {
    return true;
  }
  for (std::size_t part = 0; part < share.yielded.size(); ++part) {
    if (folds[part].value_or(Fold::sum) == Fold::sum && is_used(share.arguments[part])) {
      return false;
    }
  }
  return !share.yielded.empty();
}

} // namespace

std::int64_t heads_of(const ir::Program& program, const ir::Op& apply) {
  std::int64_t heads = 1;
  const ir::ValueIds& state = apply.region(ApplyRegion::identity).yielded;
  for (const ir::ValueId part : state) {
    const Shape& shape = program.tensor(part).shape;
    heads = shape.size() > 1 ? shape[0] : heads;
  }
  const auto has_heads = [&](ir::ValueId part) {
    const Shape& shape = program.tensor(part).shape;
    return !shape.empty() && shape[0] == heads;
  };
  const auto are_apart = [&](const ir::Region& region) {
    return std::ranges::all_of(
        region.ops, [&](const ir::Op& op) { return keeps_heads_apart(program, op, heads); });
  };
  return std::ranges::all_of(state, has_heads) &&
                 std::ranges::all_of(reducing_regions(apply), are_apart)
             ? heads
             : 1;
}

bool can_tile(const ir::Program& program, const ir::Op& apply) {
  const std::int64_t heads = heads_of(program, apply);
  const auto is_narrow = [&](const ir::Region& region) {
    return std::ranges::all_of(region.ops, [&](const ir::Op& op) {
      return program.tensor(op.results[0]).item_size() <= heads * most_tiled_elements;
    });
  };
  return apply.attributes.order() == Order::free && !ir::addresses_edges(apply) &&
         apply.attributes.texts("edge_outputs").empty() && reduces_in_bulk(apply) &&
         std::ranges::none_of(apply.region(ApplyRegion::identity).ops, &ir::Op::is_field_read) &&
         std::ranges::all_of(reducing_regions(apply), is_narrow);
}

} // namespace tiga::kernels
