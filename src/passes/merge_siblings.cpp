#include <algorithm>
#include <set>

#include "ir/recording.hpp"
#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using ir::ApplyRegion;
using ir::joined;
using ir::Op;
using ir::OpKind;

/// Larger states would no longer stay in registers.
constexpr std::size_t most_state_bytes = 1024;

std::size_t state_bytes(const ir::Program& program, const Op& apply) {
  std::size_t bytes = 0;
  for (const ir::ValueId part : apply.region(ApplyRegion::identity).yielded) {
    bytes += program.tensor(part).item_bytes();
  }
  return bytes;
}

bool can_merge(const Op& op) {
  return op.kind == OpKind::all_reduce ||
         (op.kind == OpKind::apply && !op.has_frontier && !op.attributes.scan() &&
          !op.attributes.prunes() && op.attributes.texts("edge_outputs").empty());
}

bool are_siblings(const ir::Program& program, const Op& one, const Op& other) {
  if (one.kind != other.kind || !can_merge(other)) {
    return false;
  }
  if (one.kind == OpKind::all_reduce) {
    return one.attributes.fold() == other.attributes.fold() &&
           program.tensor(one.results[0]).dtype == program.tensor(other.results[0]).dtype;
  }
  return one.operands == other.operands && one.attributes.order() == other.attributes.order() &&
         state_bytes(program, one) + state_bytes(program, other) <= most_state_bytes;
}

/// Folded parts need no share, so any region of the right types will do for them.
bool has_share_or_folds(ir::Program& program, Op& apply) {
  ir::Region& share = apply.regions[static_cast<std::size_t>(ApplyRegion::share)];
  const ir::Region& combine = apply.region(ApplyRegion::combine);
  if (share.yielded.empty() && ir::partwise_folds(combine)) {
    for (const ir::ValueId argument : combine.arguments) {
      share.arguments.push_back(program.add_value(program.types[argument]));
    }
    share.yielded.assign(share.arguments.end() - std::ssize(combine.yielded),
                         share.arguments.end());
  }
  return !share.yielded.empty();
}

void merge_into(ir::Program& program, Op& one, Op& other) {
  one.results = joined(one.results, other.results);
  if (one.kind == OpKind::all_reduce) {
    one.operands = joined(one.operands, other.operands);
    return;
  }
  one.attributes.entries["row_outputs"] =
      joined(one.attributes.texts("row_outputs"), other.attributes.texts("row_outputs"));
  // Gradients have been taken, but tiles use a share too.
  const bool keeps_share = (!one.region(ApplyRegion::share).yielded.empty() ||
                            !other.region(ApplyRegion::share).yielded.empty()) &&
                           has_share_or_folds(program, one) && has_share_or_folds(program, other);
  const auto parts = std::ssize(one.region(ApplyRegion::identity).yielded);
  const auto more_parts = std::ssize(other.region(ApplyRegion::identity).yielded);
  for (std::size_t index = 0; index < one.regions.size(); ++index) {
    ir::Region& region = one.regions[index];
    const ir::Region& more = other.regions[index];
    region = {joined(region.arguments, more.arguments), joined(region.ops, more.ops),
              joined(region.yielded, more.yielded)};
  }
  // Both left states come before the right ones.
  for (const ApplyRegion which : {ApplyRegion::combine, ApplyRegion::share}) {
    ir::Region& region = one.regions[static_cast<std::size_t>(which)];
    if (const auto both = region.arguments.begin(); which == ApplyRegion::combine || keeps_share) {
      std::rotate(both + parts, both + (2 * parts), both + (2 * parts) + more_parts);
    } else {
      region = {};
    }
  }
}

/// Merges the next sibling into `ops[first]`, and moves what that needs before it. Returns whether
/// there was one.
bool merge_next(ir::Program& program, std::vector<Op>& ops, std::size_t first) {
  std::set<ir::ValueId> later(ops[first].results.begin(), ops[first].results.end());
  const auto is_independent = [&](const Op& op) {
    return std::ranges::none_of(ir::inputs_of(op),
                                [&](ir::ValueId value) { return later.contains(value); });
  };
  const auto begin = ops.begin() + static_cast<std::ptrdiff_t>(first);
  for (auto op = begin + 1; op != ops.end() && !op->is_loop(); ++op) {
    if (!is_independent(*op)) {
      later.insert(op->results.begin(), op->results.end());
    } else if (are_siblings(program, *begin, *op)) {
      merge_into(program, *begin, *op);
      std::rotate(begin, begin + 1, std::stable_partition(begin + 1, op, is_independent));
      ops.erase(op);
      return true;
    }
  }
  return false;
}

void visit(ir::Program& program, ir::Region& region) {
  for (std::size_t index = 0; index < region.ops.size();) {
    index += can_merge(region.ops[index]) && merge_next(program, region.ops, index) ? 0 : 1;
  }
  for (Op& op : region.ops) {
    for (ir::Region& inner : op.regions) {
      if (op.is_loop()) {
        visit(program, inner);
      }
    }
  }
}

} // namespace

ir::Program merge_siblings(ir::Program program) {
  visit(program, program.body);
  return program;
}

} // namespace tiga::passes
