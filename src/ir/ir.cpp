#include "ir/ir.hpp"

#include <array>
#include <set>

#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "base/names.hpp"

namespace tiga::ir {
namespace {

constexpr auto op_names = std::to_array<std::string_view>({
    "gf_tensor.constant",
    "", // a scalar operation has the name in its own table
    "gf_tensor.cast",
    "gf_tensor.broadcast",
    "gf_tensor.reshape",
    "gf_tensor.permute",
    "gf_tensor.slice",
    "gf_tensor.concat",
    "gf_tensor.reduce",
    "gf_tensor.spread",
    "gf_tensor.reduce_rows",
    "gf.at_source",
    "gf.at_row",
    "gf.at_edge",
    "gf.edge_id",
    "gf.transpose",
    "gf.apply",
    "gf.map",
    "gf.in_degree",
    "gf.out_degree",
    "gf.least_in_component",
    "gf.regroup",
    "gf.require",
    "gf.all_reduce",
    "gf_control.repeat",
    "gf_control.while",
    "gf_control.reverse",
});
static_assert(op_names.size() == static_cast<std::size_t>(OpKind::reverse) + 1);

constexpr std::array<std::string_view, 3> order_names{"free", "ordered", "strict"};
constexpr std::array<std::string_view, 2> direction_names{"forward", "backward"};

template <class T> const T* find(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.entries.find(name);
  return found == attributes.entries.end() ? nullptr : std::get_if<T>(&found->second);
}

template <class T>
const T& get(const Attributes& attributes, std::string_view name, std::string_view kind) {
  const T* value = find<T>(attributes, name);
  if (value == nullptr) {
    reject("it needs {} as its attribute '{}'", kind, name);
  }
  return *value;
}

template <class Enum> Enum known(std::optional<Enum> value, std::string_view name) {
  if (!value) {
    reject("the attribute value {} is unknown", excerpt(name));
  }
  return *value;
}

} // namespace

std::int64_t Attributes::integer(std::string_view name) const {
  return get<std::int64_t>(*this, name, "an integer");
}

double Attributes::real(std::string_view name) const {
  return get<double>(*this, name, "a float");
}

const std::string& Attributes::text(std::string_view name) const {
  return get<std::string>(*this, name, "a string");
}

std::vector<std::int64_t> Attributes::integers(std::string_view name) const {
  return get<std::vector<std::int64_t>>(*this, name, "a list of integers");
}

std::vector<std::string> Attributes::texts(std::string_view name) const {
  // In the text form an empty list has no element type, and is read as one of integers.
  const auto* untyped = find<std::vector<std::int64_t>>(*this, name);
  if (untyped != nullptr && untyped->empty()) {
    return {};
  }
  return get<std::vector<std::string>>(*this, name, "a list of strings");
}

DType Attributes::dtype() const {
  return known(dtype_named(text("dtype")), text("dtype"));
}

Fold Attributes::fold() const {
  return known(fold_named(text("fold")), text("fold"));
}

Order Attributes::order() const {
  return known(enumerator_named<Order>(order_names, text("order")), text("order"));
}

std::optional<double> Attributes::prunes() const {
  return entries.contains("prunes") ? std::optional(real("prunes")) : std::nullopt;
}

std::optional<Direction> Attributes::scan() const {
  if (!entries.contains("scan")) {
    return std::nullopt;
  }
  return known(enumerator_named<Direction>(direction_names, text("scan")), text("scan"));
}

std::vector<std::optional<Fold>> Attributes::outputs(std::string_view name) const {
  std::vector<std::optional<Fold>> folds;
  for (const std::string& output : texts(name)) {
    folds.push_back(output == kept_output ? std::nullopt
                                          : std::optional(known(fold_named(output), output)));
  }
  return folds;
}

ValueId Program::add_value(Type type) {
  types.push_back(std::move(type));
  return static_cast<ValueId>(types.size() - 1);
}

const TensorType& Program::tensor(ValueId value) const {
  const auto* type = std::get_if<TensorType>(&types.at(value));
  if (type == nullptr) {
    reject("a relation stands where a tensor is needed");
  }
  return *type;
}

const RelationType& Program::relation(ValueId value) const {
  const auto* type = std::get_if<RelationType>(&types.at(value));
  if (type == nullptr) {
    reject("a tensor stands where a relation is needed");
  }
  return *type;
}

std::string_view name_of(const Op& op) {
  return op.kind == OpKind::scalar ? info_of(op.scalar).name
                                   : op_names.at(static_cast<std::size_t>(op.kind));
}

std::string_view name_of(Order order) {
  return order_names.at(static_cast<std::size_t>(order));
}

std::string_view name_of(Direction direction) {
  return direction_names.at(static_cast<std::size_t>(direction));
}

std::optional<Op> op_named(std::string_view name) {
  if (const auto scalar = scalar_op_named(name)) {
    return Op{.kind = OpKind::scalar, .scalar = *scalar};
  }
  const auto kind = enumerator_named<OpKind>(op_names, name);
  return kind && kind != OpKind::scalar ? std::optional(Op{.kind = *kind}) : std::nullopt;
}

std::string describe(const Op& op) {
  return fmt::format("{} (operation {}, {}:{})", name_of(op), op.id, op.location.file,
                     op.location.line);
}

std::string describe(const Type& type) {
  const auto* tensor = std::get_if<TensorType>(&type);
  if (tensor == nullptr) {
    return "a relation";
  }
  return fmt::format("{}{}{}{}", name_of(tensor->dtype), tensor->shape,
                     tensor->has_rows() ? " for each of " : "", tensor->space);
}

void walk(const Region& region, FunctionRef<void(const Op&)> visit) {
  for (const Op& op : region.ops) {
    visit(op);
    for (const Region& inner : op.regions) {
      walk(inner, visit);
    }
  }
}

bool contains(const Region& region, OpKind kind) {
  bool found = false;
  walk(region, [&](const Op& op) { found = found || op.kind == kind; });
  return found;
}

ValueIds inputs_of(const Op& op) {
  std::set<ValueId> used;
  std::set<ValueId> defined;
  const auto note = [&](const Op& inner) {
    used.insert(inner.operands.begin(), inner.operands.end());
    defined.insert(inner.results.begin(), inner.results.end());
    for (const Region& region : inner.regions) {
      used.insert(region.yielded.begin(), region.yielded.end());
      defined.insert(region.arguments.begin(), region.arguments.end());
    }
  };
  note(op);
  for (const Region& region : op.regions) {
    walk(region, note);
  }
  ValueIds inputs;
  std::ranges::set_difference(used, defined, std::back_inserter(inputs));
  return inputs;
}

std::vector<int> count_uses(const Program& program) {
  std::vector<int> uses(program.types.size());
  const auto count = [&](const ValueIds& values) {
    for (const ValueId value : values) {
      ++uses[value];
    }
  };
  count(program.body.yielded);
  walk(program.body, [&](const Op& op) {
    count(op.operands);
    for (const Region& region : op.regions) {
      count(region.yielded);
    }
  });
  return uses;
}

std::string row_space(const Program& program, const Op& op) {
  switch (op.kind) {
  case OpKind::apply:
    return program.relation(op.operands.at(0)).destinations;
  case OpKind::map:
    return op.attributes.text("space");
  case OpKind::reduce_rows:
    return program.tensor(op.operands.at(0)).space;
  default:
    return program.tensor(op.results.at(0)).space;
  }
}

std::vector<std::optional<Fold>> result_folds(const Op& op) {
  if (op.is_tensor_op()) {
    return {op.kind == OpKind::reduce_rows ? std::optional(op.attributes.fold()) : std::nullopt};
  }
  std::vector<std::optional<Fold>> folds = op.attributes.outputs("row_outputs");
  if (op.kind == OpKind::apply) {
    const auto of_edges = op.attributes.outputs("edge_outputs");
    folds.insert(folds.begin(), of_edges.begin(), of_edges.end());
  }
  return folds;
}

std::vector<std::optional<Fold>> folds_of_parts(const Region& combine) {
  const std::size_t parts = combine.yielded.size();
  std::vector<std::optional<Fold>> folds(parts);
  for (std::size_t part = 0; part < parts; ++part) {
    const auto op = std::ranges::find(combine.ops, ValueIds{combine.yielded[part]}, &Op::results);
    const ValueIds sides{combine.arguments[part], combine.arguments[parts + part]};
    for (const Fold fold : {Fold::sum, Fold::min, Fold::max}) {
      if (op != combine.ops.end() && op->kind == OpKind::scalar &&
          op->scalar == scalar_op_of(fold) && std::ranges::is_permutation(op->operands, sides)) {
        folds[part] = fold;
      }
    }
  }
  return folds;
}

std::optional<std::vector<Fold>> partwise_folds(const Region& combine) {
  std::vector<Fold> folds;
  for (const std::optional<Fold>& fold : folds_of_parts(combine)) {
    if (!fold) {
      return std::nullopt;
    }
    folds.push_back(*fold);
  }
  return folds;
}

Access access_of(const Op& reader) {
  switch (reader.kind) {
  case OpKind::at_source:
    return Access::source;
  case OpKind::at_row:
    return Access::row;
  case OpKind::at_edge:
    return Access::edge;
  default:
    return Access::whole;
  }
}

std::vector<Read> reads_of(const Program& program, const Op& op) {
  std::vector<Read> reads;
  std::set<ValueId> inside;
  const auto note = [&](ValueId value, Access access) {
    const Read read{value, access};
    if (!inside.contains(value) && std::ranges::find(reads, read) == reads.end()) {
      reads.push_back(read);
    }
  };
  if (op.is_tensor_op()) {
    for (const ValueId operand : op.operands) {
      note(operand, program.tensor(operand).has_rows() ? Access::row : Access::whole);
    }
  }
  for (const Region& region : op.regions) {
    inside.insert(region.arguments.begin(), region.arguments.end());
    for (const Op& inner : region.ops) {
      for (const ValueId operand : inner.operands) {
        note(operand, access_of(inner));
      }
      inside.insert(inner.results.begin(), inner.results.end());
    }
    for (const ValueId value : region.yielded) {
      note(value, Access::whole);
    }
  }
  return reads;
}

bool addresses_edges(const Op& apply) {
  const Region& edge = apply.region(ApplyRegion::edge);
  return contains(edge, OpKind::at_edge) || contains(edge, OpKind::edge_id) ||
         std::ranges::count(apply.attributes.texts("edge_outputs"), kept_output) > 0;
}

} // namespace tiga::ir
