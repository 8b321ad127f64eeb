#pragma once

// The typed SSA form of a program. Regions see the values of the regions around them.

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/function_ref.hpp"
#include "ir/scalar_ops.hpp"
#include "tiga/builder.hpp"

namespace tiga::ir {

using ValueId = int;
using ValueIds = std::vector<ValueId>;

/// One item of `shape`, or an item for each row of `space` if that is not empty.
struct TensorType {
  DType dtype = DType::float64;
  Shape shape = {};
  std::string space = {};

  bool has_rows() const { return !space.empty(); }
  std::int64_t item_size() const { return element_count(shape); }
  std::size_t item_bytes() const { return item_size() * size_of(dtype); }
  TensorType item() const { return {dtype, shape}; }
  bool operator==(const TensorType&) const = default;
};

/// The names of a graph's three spaces. The first two are equal unless it is bipartite.
struct RelationType {
  std::string sources;
  std::string destinations;
  std::string edges;
  bool operator==(const RelationType&) const = default;
};

using Type = std::variant<TensorType, RelationType>;

enum class OpKind : std::uint8_t {
  // Tensor operations. The names after each are its attributes.
  constant,    ///< dtype, value
  scalar,      ///< Elementwise; see Op::scalar.
  cast,        ///< dtype
  broadcast,   ///< shape
  reshape,     ///< shape
  permute,     ///< axes
  slice,       ///< axis, begin, end
  concat,      ///< axis
  reduce,      ///< axis, fold
  spread,      ///< space
  reduce_rows, ///< fold
  // Inside an apply or a map: the current item of a field from outside.
  at_source,
  at_row,
  at_edge,
  edge_id,   ///< In an edge function: the low 32 bits of the edge's row in an edge field.
  transpose, ///< (relation): the same edges in the same order, with their ends swapped.
  // Operations that become tasks.
  apply,      ///< (relation); order, edge_outputs, row_outputs; perhaps scan, settles, prunes.
  map,        ///< space, row_outputs. A node function alone; with no space it runs once.
  in_degree,  ///< (relation)
  out_degree, ///< (relation)
  least_in_component, ///< (relation, labels)
  regroup,            ///< space, shape. The same elements as other rows and items.
  require,            ///< (condition, numbers...); message, error. It has no result.
  all_reduce,         ///< fold
  repeat,             ///< (count, state...), and a body.
  while_loop, ///< (limit, state...), a condition and a body. Its last result counts the steps.
  /// (count, state..., carried...), a body, and a step back. For each state that the body is given
  /// in `count` steps, last to first, the step back turns it and the carried values into new ones.
  reverse,
};

/// The edge region yields the messages and then the edge outputs. An apply's results are its edge
/// outputs and then the node region's row outputs. `share` is Reducer::share, or yields nothing.
/// In a scan, the edge region takes the state so far, and the identity can read the row's fields.
enum class ApplyRegion : std::uint8_t { edge, identity, lift, combine, share, finalize, node };

/// How `edge_outputs` and `row_outputs` spell an output that is kept. The others name their fold.
inline constexpr std::string_view kept_output = "keep";

using Attribute = std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>,
                               std::vector<std::string>>;

/// The getters throw an input error for an attribute that is missing or of another kind.
struct Attributes {
  std::map<std::string, Attribute, std::less<>> entries;

  std::int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  std::vector<std::int64_t> integers(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;

  DType dtype() const;
  Fold fold() const;
  Order order() const;
  std::optional<Direction> scan() const;
  bool settles() const { return entries.contains("settles"); } ///< See tiga::settle.
  std::optional<double> prunes() const;                        ///< See Reducer::prunes.
  std::vector<std::optional<Fold>> outputs(std::string_view name) const;
};

struct Location {
  std::string file;
  std::int64_t line = 0;
};

struct Op;

struct Region {
  ValueIds arguments;
  std::vector<Op> ops;
  ValueIds yielded;
};

struct Op {
  OpKind kind = OpKind::constant;
  ScalarOp scalar = ScalarOp::add;
  ValueIds operands = {};
  Attributes attributes = {};
  std::vector<Region> regions = {};
  ValueIds results = {};
  /// An operation that a pass makes has the id and the location of the one that it came from.
  std::int64_t id = 0;
  Location location = {};
  bool has_frontier = false; ///< See passes::find_frontiers. The text form cannot say so.

  const Region& region(ApplyRegion which) const {
    return regions.at(static_cast<std::size_t>(which));
  }
  bool is_tensor_op() const { return kind <= OpKind::reduce_rows; }
  bool is_field_read() const { return kind >= OpKind::at_source && kind <= OpKind::at_edge; }
  bool is_loop() const { return kind >= OpKind::repeat; }
  bool has_item_regions() const { return kind == OpKind::apply || kind == OpKind::map; }
};

struct Program {
  std::vector<Type> types; ///< By ValueId.
  Region body;             ///< Its arguments are the inputs, and it yields the outputs.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;

  ValueId add_value(Type type);

  /// These throw an input error for a value of the other kind.
  const TensorType& tensor(ValueId value) const;
  const RelationType& relation(ValueId value) const;
};

std::string_view name_of(const Op& op);
std::string_view name_of(Order order);
std::string_view name_of(Direction direction);

/// An operation with only its kind set.
std::optional<Op> op_named(std::string_view name);

/// For messages: "gf.apply (operation 7, main.cpp:12)".
std::string describe(const Op& op);
std::string describe(const Type& type);

/// Visits the operations of a region and of those inside it, parents first.
void walk(const Region& region, FunctionRef<void(const Op&)> visit);

/// Whether an operation of `kind` stands in the region, or in one inside it.
bool contains(const Region& region, OpKind kind);

/// The operands of `op`, and the values from outside that its regions use, each once.
ValueIds inputs_of(const Op& op);

/// How often each value is an operand or is yielded.
std::vector<int> count_uses(const Program& program);

/// The space whose rows a tensor operation, a map or an apply runs over; empty if it runs once.
std::string row_space(const Program& program, const Op& op);

/// For each result of such an operation, the fold over rows or edges that gives it, if any.
std::vector<std::optional<Fold>> result_folds(const Op& op);

/// For each part of a reducer's state, the fold with which `combine` merges it, if it is one.
std::vector<std::optional<Fold>> folds_of_parts(const Region& combine);

/// The same, if every part has one.
std::optional<std::vector<Fold>> partwise_folds(const Region& combine);

enum class Access : std::uint8_t { whole, source, row, edge, edge_id };

/// How an operation in an item region reads its operands.
Access access_of(const Op& reader);

struct Read {
  ValueId value;
  Access access;
  auto operator<=>(const Read&) const = default;
};

/// What edge_id asks for, which is no value of the program.
inline constexpr Read edge_id_read{-1, Access::edge_id};

/// Whether an apply needs to know where each edge lies in the edge fields.
bool addresses_edges(const Op& apply);

/// The tensors from outside that a tensor operation, a map or an apply reads, each way once.
std::vector<Read> reads_of(const Program& program, const Op& op);

} // namespace tiga::ir
