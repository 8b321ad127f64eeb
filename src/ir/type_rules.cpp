#include "ir/type_rules.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include <fmt/ranges.h>

#include "base/fail.hpp"

namespace tiga::ir {
namespace {

using TensorTypes = std::vector<TensorType>;

void expect_count(std::size_t actual, std::size_t expected, std::string_view what) {
  if (actual != expected) {
    reject("it needs {} {}, but has {}", expected, what, actual);
  }
}

void expect_computable(DType dtype) {
  if (is_half(dtype)) {
    reject("{} only stores values; cast them to float32 first", name_of(dtype));
  }
}

void expect_numeric(DType dtype) {
  expect_computable(dtype);
  if (dtype == DType::boolean) {
    reject("it does not take booleans; cast them first");
  }
}

void expect_item(const TensorType& type, std::string_view what) {
  if (type.has_rows()) {
    reject("{} must be one item, but is {}", what, describe(type));
  }
}

void expect_same(std::span<const TensorType> actual, std::span<const TensorType> expected,
                 std::string_view what) {
  expect_count(actual.size(), expected.size(), fmt::format("values as {}", what));
  for (std::size_t index = 0; index < actual.size(); ++index) {
    if (actual[index] != expected[index]) {
      reject("value {} of {} must be {}, but is {}", index, what, describe(expected[index]),
             describe(actual[index]));
    }
  }
}

Shape broadcast_shapes(const Shape& left, const Shape& right) {
  Shape result = left.size() >= right.size() ? left : right;
  const Shape& shorter = left.size() >= right.size() ? right : left;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent != 1 && shorter[axis] != 1 && extent != shorter[axis]) {
      reject("the shapes {} and {} do not broadcast", left, right);
    }
    extent = std::max(extent, shorter[axis]);
  }
  return result;
}

std::string common_space(const TensorTypes& operands) {
  std::string space;
  for (const TensorType& operand : operands) {
    if (operand.has_rows() && !space.empty() && operand.space != space) {
      reject("it mixes rows of {} with rows of {}", space, operand.space);
    }
    space = operand.has_rows() ? operand.space : space;
  }
  return space;
}

DType common_dtype(std::span<const TensorType> operands) {
  for (const TensorType& operand : operands) {
    if (operand.dtype != operands.front().dtype) {
      reject("it mixes {} with {}; cast one of them", name_of(operands.front().dtype),
             name_of(operand.dtype));
    }
  }
  return operands.front().dtype;
}

class Inference {
public:
  Inference(const Program& program, const Op& op) : program_(program), op_(op) {}

  std::vector<Type> results() const {
    expect_count(op_.regions.size(), region_count(), "regions");
    if (op_.kind == OpKind::transpose) {
      return {RelationType{relation().destinations, relation().sources, relation().edges}};
    }
    std::vector<Type> types;
    for (const TensorType& type : tensors()) {
      check_item_shape(type.shape);
      types.emplace_back(type);
    }
    return types;
  }

private:
  TensorTypes tensors() const {
    switch (op_.kind) {
    case OpKind::constant:
      return {constant()};
    case OpKind::scalar:
      return {elementwise()};
    case OpKind::cast:
      return {{op_.attributes.dtype(), operand().shape, operand().space}};
    case OpKind::broadcast:
    case OpKind::reshape:
      return {reshaped()};
    case OpKind::permute:
      return {permuted()};
    case OpKind::slice:
      return {sliced()};
    case OpKind::concat:
      return {concatenated()};
    case OpKind::reduce:
    case OpKind::reduce_rows:
      return {reduced()};
    case OpKind::spread:
      expect_item(operand(), "its operand");
      return {{operand().dtype, operand().shape, op_.attributes.text("space")}};
    case OpKind::at_source:
    case OpKind::at_row:
    case OpKind::at_edge:
      return {item_of_rows()};
    case OpKind::edge_id:
      expect_count(op_.operands.size(), 0, "operands");
      return {{DType::int32}};
    case OpKind::transpose:
      broken_invariant("a transpose gives no tensor");
    case OpKind::apply:
      return applied();
    case OpKind::map:
      expect_count(op_.operands.size(), 0, "operands");
      return row_outputs(op_.regions[0], {}, op_.attributes.text("space"));
    case OpKind::in_degree:
      return {{DType::int64, {}, relation().destinations}};
    case OpKind::out_degree:
      return {{DType::int64, {}, relation().sources}};
    case OpKind::least_in_component:
      return {labelled()};
    case OpKind::regroup:
      return {regrouped()};
    case OpKind::require:
      check_requirement();
      return {};
    case OpKind::all_reduce:
      return all_reduced();
    case OpKind::reverse:
      return reversed();
    case OpKind::repeat:
    case OpKind::while_loop:
      break;
    }
    return looped();
  }

  std::size_t region_count() const {
    switch (op_.kind) {
    case OpKind::apply:
      return static_cast<std::size_t>(ApplyRegion::node) + 1;
    case OpKind::while_loop:
    case OpKind::reverse:
      return 2;
    case OpKind::map:
    case OpKind::repeat:
      return 1;
    default:
      return 0;
    }
  }

  TensorTypes types_of(const ValueIds& values) const {
    TensorTypes types;
    for (const ValueId value : values) {
      types.push_back(program_.tensor(value));
    }
    return types;
  }

  TensorTypes some_operands() const {
    if (op_.operands.empty()) {
      reject("it needs an operand");
    }
    return types_of(op_.operands);
  }

  const TensorType& operand() const {
    expect_count(op_.operands.size(), 1, "operand");
    return program_.tensor(op_.operands[0]);
  }

  const RelationType& relation() const {
    expect_count(op_.operands.size(), 1, "operand");
    return program_.relation(op_.operands[0]);
  }

  std::int64_t axis_of(const Shape& shape) const {
    const std::int64_t axis = op_.attributes.integer("axis");
    if (axis < 0 || axis >= std::ssize(shape)) {
      reject("an item of shape {} has no axis {}", shape, axis);
    }
    return axis;
  }

  TensorType constant() const {
    expect_count(op_.operands.size(), 0, "operands");
    const DType dtype = op_.attributes.dtype();
    expect_computable(dtype);
    if (is_floating(dtype)) {
      op_.attributes.real("value");
      return {dtype};
    }
    const std::int64_t value = op_.attributes.integer("value");
    if (with_type(dtype, [&]<class T> { return std::int64_t(static_cast<T>(value)) != value; })) {
      reject("{} does not fit {}", value, name_of(dtype));
    }
    return {dtype};
  }

  TensorType elementwise() const {
    const ScalarOpInfo& info = info_of(op_.scalar);
    expect_count(op_.operands.size(), info.arity, "operands");
    const TensorTypes operands = types_of(op_.operands);
    TensorType result{common_dtype(std::span(operands).subspan(info.rule == TypeRule::choice))};
    expect_computable(result.dtype);
    result.space = common_space(operands);
    for (const TensorType& type : operands) {
      result.shape = broadcast_shapes(result.shape, type.shape);
    }
    if (info.rule == TypeRule::logical || info.rule == TypeRule::choice) {
      if (operands[0].dtype != DType::boolean) {
        reject("it needs a boolean, but got {}", name_of(operands[0].dtype));
      }
      return result;
    }
    expect_numeric(result.dtype);
    if (info.rule == TypeRule::floating && !is_floating(result.dtype)) {
      reject("it needs a floating-point value, but got {}", name_of(result.dtype));
    }
    result.dtype = info.rule == TypeRule::comparison ? DType::boolean : result.dtype;
    return result;
  }

  TensorType reshaped() const {
    const TensorType& from = operand();
    const Shape shape = op_.attributes.integers("shape");
    check_item_shape(shape);
    if (op_.kind == OpKind::reshape ? element_count(shape) != from.item_size()
                                    : broadcast_shapes(from.shape, shape) != shape) {
      reject("the shape {} cannot become {}", from.shape, shape);
    }
    return {from.dtype, shape, from.space};
  }

  TensorType permuted() const {
    const Shape axes = op_.attributes.integers("axes");
    TensorType result = operand();
    Shape all(result.shape.size());
    std::iota(all.begin(), all.end(), 0);
    if (!std::ranges::is_permutation(axes, all)) {
      reject("{} is not an order of the axes of the shape {}", axes, result.shape);
    }
    std::ranges::transform(axes, result.shape.begin(),
                           [&](std::int64_t axis) { return operand().shape[axis]; });
    return result;
  }

  TensorType sliced() const {
    TensorType result = operand();
    std::int64_t& extent = result.shape[axis_of(result.shape)];
    const std::int64_t begin = op_.attributes.integer("begin");
    const std::int64_t end = op_.attributes.integer("end");
    if (begin < 0 || begin >= end || end > extent) {
      reject("[{}, {}) is not a part of an axis of extent {}", begin, end, extent);
    }
    extent = end - begin;
    return result;
  }

  TensorType concatenated() const {
    const TensorTypes operands = some_operands();
    const std::int64_t axis = axis_of(operands[0].shape);
    TensorType result{common_dtype(operands), operands[0].shape, common_space(operands)};
    result.shape[axis] = 0;
    for (const TensorType& type : operands) {
      Shape fitting = operands[0].shape;
      fitting[axis] = type.shape[axis_of(type.shape)];
      if (type.shape != fitting) {
        reject("the shapes {} and {} differ off axis {}", operands[0].shape, type.shape, axis);
      }
      result.shape[axis] += type.shape[axis];
    }
    return result;
  }

  TensorType item_of_rows() const {
    if (!operand().has_rows()) {
      reject("it needs a value with rows, but got the single item {}", describe(operand()));
    }
    return operand().item();
  }

  TensorType reduced() const {
    op_.attributes.fold();
    expect_numeric(operand().dtype);
    if (op_.kind == OpKind::reduce_rows) {
      return item_of_rows();
    }
    TensorType result = operand();
    result.shape.erase(result.shape.begin() + axis_of(result.shape));
    return result;
  }

  TensorType labelled() const {
    expect_count(op_.operands.size(), 2, "operands");
    const RelationType& spaces = program_.relation(op_.operands[0]);
    const TensorType& labels = program_.tensor(op_.operands[1]);
    if (spaces.sources != spaces.destinations ||
        labels != TensorType{DType::int64, {}, spaces.sources}) {
      reject("it needs a square relation, and one int64 for each of its nodes");
    }
    return labels;
  }

  /// Where rows take part, the planner compares the sizes.
  TensorType regrouped() const {
    TensorType result{operand().dtype, op_.attributes.integers("shape"),
                      op_.attributes.text("space")};
    if (!operand().has_rows() && !result.has_rows()) {
      reject("its operand or its result must have rows");
    }
    return result;
  }

  void check_requirement() const {
    const TensorTypes operands = some_operands();
    expect_same(std::span(operands).first(1), TensorTypes{{DType::boolean}}, "the condition");
    for (const TensorType& number : std::span(operands).subspan(1)) {
      expect_same({&number, 1}, TensorTypes{{DType::float64}}, "a number for the message");
    }
    op_.attributes.text("message");
    op_.attributes.text("error");
  }

  TensorTypes reversed() const {
    TensorTypes given = some_operands();
    expect_same(std::span(given).first(1), TensorTypes{{DType::int64}}, "the loop's bound");
    given.erase(given.begin());
    expect_same(types_of(op_.regions[1].arguments), given, "the arguments of the step back");
    const auto parts = std::min(std::ssize(op_.regions[0].arguments), std::ssize(given));
    const TensorTypes state(given.begin(), given.begin() + parts);
    given.erase(given.begin(), given.begin() + parts);
    expect_same(types_of(op_.regions[0].arguments), state, "the loop's arguments");
    expect_same(types_of(op_.regions[0].yielded), state, "the next state");
    expect_same(types_of(op_.regions[1].yielded), given, "what is carried back");
    return given;
  }

  TensorTypes all_reduced() const {
    op_.attributes.fold();
    TensorTypes operands = some_operands();
    expect_numeric(common_dtype(operands));
    for (const TensorType& type : operands) {
      expect_item(type, "each operand");
    }
    return operands;
  }

  /// What an item region yields when it is given `arguments`.
  TensorTypes call(const Region& region, const TensorTypes& arguments,
                   std::string_view name) const {
    expect_same(types_of(region.arguments), arguments, fmt::format("the arguments of {}", name));
    TensorTypes results = types_of(region.yielded);
    for (const TensorType& type : results) {
      expect_item(type, fmt::format("a result of {} (read fields with at_source, at_destination "
                                    "or at_edge)",
                                    name));
    }
    return results;
  }

  TensorTypes outputs(TensorTypes items, std::string_view attribute,
                      const std::string& space) const {
    const auto folds = op_.attributes.outputs(attribute);
    expect_count(items.size(), folds.size(), fmt::format("values for {}", attribute));
    for (std::size_t index = 0; index < items.size(); ++index) {
      if (folds[index]) {
        expect_numeric(items[index].dtype);
      } else {
        items[index].space = space;
      }
    }
    return items;
  }

  TensorTypes row_outputs(const Region& node, const TensorTypes& arguments,
                          const std::string& space) const {
    return outputs(call(node, arguments, "the node function"), "row_outputs", space);
  }

  TensorTypes applied() const {
    using enum ApplyRegion;
    const bool scans = op_.attributes.scan().has_value();
    if (op_.attributes.order() != Order::strict && scans) {
      reject("a scan must have the strict order");
    }
    TensorTypes messages =
        call(op_.region(edge), scans ? types_of(op_.region(identity).yielded) : TensorTypes(),
             "the edge function");
    const auto kept =
        std::min(std::ssize(op_.attributes.texts("edge_outputs")), std::ssize(messages));
    TensorTypes results =
        outputs({messages.end() - kept, messages.end()}, "edge_outputs", relation().edges);
    messages.erase(messages.end() - kept, messages.end());

    const TensorTypes state = call(op_.region(lift), messages, "lift");
    TensorTypes two_states = state;
    two_states.insert(two_states.end(), state.begin(), state.end());
    expect_same(call(op_.region(identity), {}, "identity"), state, "the identity");
    expect_same(call(op_.region(combine), two_states, "combine"), state, "the result of combine");
    if (const std::optional<double> ratio = op_.attributes.prunes();
        ratio && !(*ratio > 0 && *ratio <= 1 && !state.empty() && is_floating(state[0].dtype))) {
      reject("pruning needs a ratio above 0 and at most 1, and a state that starts with a score");
    }
    if (!op_.region(share).yielded.empty()) {
      expect_same(call(op_.region(share), two_states, "share"), state, "the result of share");
    }
    const TensorTypes of_rows = row_outputs(
        op_.region(node), call(op_.region(finalize), state, "finalize"), relation().destinations);
    results.insert(results.end(), of_rows.begin(), of_rows.end());
    return results;
  }

  TensorTypes looped() const {
    TensorTypes state = some_operands();
    const TensorTypes counter{{DType::int64}};
    expect_same(std::span(state).first(1), counter, "the loop's bound");
    state.erase(state.begin());
    for (const Region& region : op_.regions) {
      expect_same(types_of(region.arguments), state, "the loop's arguments");
    }
    expect_same(types_of(op_.regions.back().yielded), state, "the next state");
    if (op_.kind == OpKind::while_loop) {
      expect_same(types_of(op_.regions.front().yielded), TensorTypes{{DType::boolean}},
                  "the condition");
      state.push_back(counter[0]);
    }
    return state;
  }

  const Program& program_;
  const Op& op_;
};

} // namespace

void check_item_shape(const Shape& shape) {
  if (shape.size() > max_item_rank || element_count(shape) == 0 ||
      element_count(shape) > max_item_size) {
    reject("an item has at most {} axes and 1 to {} elements, but the shape is {}", max_item_rank,
           max_item_size, shape);
  }
}

std::vector<Type> result_types(const Program& program, const Op& op) {
  try {
    return Inference(program, op).results();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", describe(op), error.what()));
  }
}

} // namespace tiga::ir
