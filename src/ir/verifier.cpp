#include "ir/verifier.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "ir/type_rules.hpp"

namespace tiga::ir {
namespace {

/// The spaces whose fields an item region can read. An empty name allows none.
using Readable = RelationType;

class Verifier {
public:
  explicit Verifier(const Program& program)
      : program_(program), states_(program.types.size(), State::undefined) {}

  void run() {
    const Region& body = program_.body;
    check_names(program_.input_names, body.arguments.size(), "input");
    check_names(program_.output_names, body.yielded.size(), "output");
    check_region(body, nullptr, "the program");
    for (const ValueId output : body.yielded) {
      program_.tensor(output);
    }
  }

private:
  enum class State : std::uint8_t { undefined, visible, out_of_scope };

  static void check_names(const std::vector<std::string>& names, std::size_t count,
                          std::string_view what) {
    if (names.size() != count) {
      reject("the program has {} {}s, but names {}", count, what, names.size());
    }
    std::set<std::string_view> seen;
    for (const std::string& name : names) {
      if (name.empty() || !seen.insert(name).second) {
        reject("the {} name {} is empty or used twice", what, excerpt(name));
      }
    }
  }

  void define(const ValueIds& values) {
    for (const ValueId value : values) {
      if (states_.at(value) != State::undefined) {
        reject("a value is defined twice");
      }
      states_[value] = State::visible;
      if (const auto* tensor = std::get_if<TensorType>(&program_.types[value])) {
        check_item_shape(tensor->shape);
      } else if (const RelationType& spaces = program_.relation(value);
                 spaces.sources.empty() || spaces.destinations.empty() || spaces.edges.empty()) {
        reject("a space of a relation has no name");
      }
    }
  }

  void retire(const ValueIds& values) {
    for (const ValueId value : values) {
      states_[value] = State::out_of_scope;
    }
  }

  bool visible(const ValueIds& values) const {
    return std::ranges::all_of(values,
                               [&](ValueId value) { return states_.at(value) == State::visible; });
  }

  /// `readable` is null unless this is an item region.
  void check_region(const Region& region, const Readable* readable, std::string_view owner) {
    define(region.arguments);
    for (const Op& op : region.ops) {
      check_op(op, readable);
    }
    if (!visible(region.yielded)) {
      reject("{} yields a value of another function or loop body", owner);
    }
    retire(region.arguments);
    for (const Op& op : region.ops) {
      retire(op.results);
    }
  }

  void check_op(const Op& op, const Readable* readable) {
    if (!visible(op.operands)) {
      reject("{}: it uses a value of another function or loop body", describe(op));
    }
    const std::vector<Type> types = result_types(program_, op);
    if (!std::ranges::equal(types, op.results, {}, {},
                            [&](ValueId result) { return program_.types.at(result); })) {
      reject("{}: its results do not have the types that follow from its operands", describe(op));
    }
    check_place(op, readable);
    for (std::size_t index = 0; index < op.regions.size(); ++index) {
      const Readable inner = readable_in(op, index);
      check_region(op.regions[index], op.has_item_regions() ? &inner : nullptr, describe(op));
    }
    define(op.results);
  }

  Readable readable_in(const Op& op, std::size_t region) const {
    if (op.kind == OpKind::apply && region == 0) {
      return program_.relation(op.operands[0]);
    }
    Readable readable;
    const bool starts_a_scan =
        op.attributes.scan() && region == static_cast<std::size_t>(ApplyRegion::identity);
    if (op.has_item_regions() && (region + 1 == op.regions.size() || starts_a_scan)) {
      readable.destinations = row_space(program_, op);
    }
    return readable;
  }

  void check_place(const Op& op, const Readable* readable) const {
    if (op.is_field_read()) {
      const std::string& space = program_.tensor(op.operands[0]).space;
      if (readable == nullptr || space != (op.kind == OpKind::at_source ? readable->sources
                                           : op.kind == OpKind::at_row  ? readable->destinations
                                                                        : readable->edges)) {
        reject("{}: a field of {} cannot be read this way here", describe(op), space);
      }
    } else if (op.kind == OpKind::edge_id) {
      if (readable == nullptr || readable->edges.empty()) {
        reject("{}: only an edge function has an edge", describe(op));
      }
    } else if (readable != nullptr && (!op.is_tensor_op() || !row_space(program_, op).empty())) {
      reject("{}: an edge function, node function or reducer can only compute on single items",
             describe(op));
    }
  }

  const Program& program_;
  std::vector<State> states_;
};

} // namespace

void verify(const Program& program) {
  Verifier(program).run();
}

} // namespace tiga::ir
