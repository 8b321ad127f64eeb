#include "ir/products.hpp"

#include <algorithm>

namespace tiga::ir {
namespace {

constexpr std::int64_t least_matrix_size = 64;

struct Factor {
  bool varies;       ///< From one row or edge to the next.
  std::int64_t size; ///< Before it was broadcast.
  ValueIds shapes = {};
};

} // namespace

bool is_product(const Op& op) {
  return op.kind == OpKind::scalar &&
         (op.scalar == ScalarOp::multiply || op.scalar == ScalarOp::chain);
}

std::set<ValueId> matrix_products(const Program& program, const Region& region,
                                  std::set<ValueId> summed) {
  std::set<ValueId> reduced;
  for (const Op& op : region.ops) {
    if ((op.kind == OpKind::reduce || op.kind == OpKind::reduce_rows) &&
        op.attributes.fold() == Fold::sum) {
      (op.kind == OpKind::reduce ? reduced : summed).insert(op.operands[0]);
    }
  }
  std::map<ValueId, Factor> known;
  const auto factor_of = [&](ValueId value) {
    const auto found = known.find(value);
    const TensorType& type = program.tensor(value);
    return found != known.end() ? found->second : Factor{type.has_rows(), type.item_size()};
  };
  std::set<ValueId> products;
  for (const Op& op : region.ops) {
    if (!op.is_tensor_op() && !op.is_field_read()) {
      continue;
    }
    const ValueId result = op.results[0];
    const TensorType& type = program.tensor(result);
    const auto varies = [&](ValueId value) { return factor_of(value).varies; };
    Factor own{op.kind != OpKind::reduce_rows && std::ranges::any_of(op.operands, varies),
               type.item_size()};
    if (is_shaping(op)) {
      own = factor_of(op.operands[0]);
      own.shapes.push_back(result);
    }
    known.emplace(result, own);
    if (!is_product(op) || !is_floating(type.dtype) || own.size < least_matrix_size) {
      continue;
    }
    const std::array factors{factor_of(op.operands[0]), factor_of(op.operands[1])};
    const auto vectors = std::ranges::count_if(factors, [&](const Factor& factor) {
      return factor.varies && factor.size > 1 && factor.size < own.size;
    });
    const auto matrices = std::ranges::count_if(
        factors, [&](const Factor& factor) { return !factor.varies && factor.size == own.size; });
    if (vectors == 2 ? summed.contains(result)
                     : vectors == 1 && matrices == 1 && reduced.contains(result)) {
      products.insert(result);
      for (const Factor& factor : factors) {
        products.insert(factor.shapes.begin(), factor.shapes.end());
      }
    }
  }
  return products;
}

bool has_matrix_products(const Program& program, const Op& op) {
  if (op.attributes.scan() || row_space(program, op).empty()) {
    return false;
  }
  const Region& region = op.regions[0];
  const auto folds = op.attributes.outputs(op.kind == OpKind::map ? "row_outputs" : "edge_outputs");
  std::set<ValueId> summed;
  for (auto output = region.yielded.end() - std::ssize(folds); const auto& fold : folds) {
    if (const ValueId value = *output++; fold == Fold::sum) {
      summed.insert(value);
    }
  }
  return !matrix_products(program, region, summed).empty();
}

} // namespace tiga::ir
