#include <array>
#include <bit>
#include <cmath>

#include "base/fail.hpp"
#include "ir/text.hpp"

namespace tiga::ir {
namespace {

template <class Range, class Spell> std::string comma_separated(const Range& range, Spell spell) {
  std::string text;
  for (const auto& element : range) {
    text += (text.empty() ? "" : ", ") + spell(element);
  }
  return text;
}

std::string spelled(std::int64_t number) {
  return std::to_string(number);
}

std::string spelled(double number) {
  // MLIR writes infinity and NaN as their bits, and wants a point in every other float.
  return std::isfinite(number)
             ? fmt::format("{:#} : f64", number)
             : fmt::format("0x{:016X} : f64", std::bit_cast<std::uint64_t>(number));
}

std::string spelled(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter < ' ' || letter > '~' || letter == '"' || letter == '\\') {
      quoted += fmt::format("\\{:02X}", static_cast<unsigned char>(letter));
    } else {
      quoted += letter;
    }
  }
  return quoted + '"';
}

template <class T> std::string spelled(const std::vector<T>& list) {
  return '[' + comma_separated(list, [](const T& element) { return spelled(element); }) + ']';
}

std::string spelled(const Attributes& attributes) {
  const auto spell = [](const auto& entry) {
    return entry.first + " = " +
           std::visit([](const auto& value) { return spelled(value); }, entry.second);
  };
  return '{' + comma_separated(attributes.entries, spell) + '}';
}

std::string spelled(const Type& type) {
  if (const auto* relation = std::get_if<RelationType>(&type)) {
    return fmt::format("!gf.relation<{}, {}, {}>", spelled(relation->sources),
                       spelled(relation->destinations), spelled(relation->edges));
  }
  const auto& tensor = std::get<TensorType>(type);
  std::string text = tensor.has_rows() ? "tensor<?x" : "tensor<";
  for (const std::int64_t extent : tensor.shape) {
    text += spelled(extent) + 'x';
  }
  text += element_type_name(tensor.dtype);
  return text + (tensor.has_rows() ? ", " + spelled(tensor.space) : "") + '>';
}

class Printer {
public:
  Printer(const Program& program, Locations locations) : program_(program), locations_(locations) {}

  std::string run() {
    text_ = "\"gf.program\"() (";
    print_region(program_.body, "");
    const Attributes attributes{{{"version", text_version},
                                 {"inputs", program_.input_names},
                                 {"outputs", program_.output_names}}};
    return text_ + ") " + spelled(attributes) + " : () -> ()\n";
  }

  std::string reducer(const Op& apply, const std::string& symbol) {
    using enum ApplyRegion;
    text_ = "\"gf.reducer\"() (";
    for (const ApplyRegion which : {identity, lift, combine, finalize}) {
      print_region(apply.region(which), "");
      text_ += which == finalize ? ") " : ", ";
    }
    const Attributes attributes{{{"order", apply.attributes.text("order")}, {"sym_name", symbol}}};
    return text_ + spelled(attributes) + " : () -> ()\n";
  }

private:
  /// Values are numbered as they appear, so that equal programs have equal text.
  std::string name(ValueId value) {
    return fmt::format("%{}", numbers_.try_emplace(value, numbers_.size()).first->second);
  }

  std::string names(const ValueIds& values) {
    return comma_separated(values, [&](ValueId value) { return name(value); });
  }

  std::string types(const ValueIds& values) const {
    return comma_separated(values, [&](ValueId value) { return spelled(program_.types[value]); });
  }

  void print_region(const Region& region, const std::string& indent) {
    text_ += "{\n";
    if (!region.arguments.empty()) {
      const auto declare = [&](ValueId value) { return name(value) + ": " + types({value}); };
      text_ += fmt::format("{}^bb0({}):\n", indent, comma_separated(region.arguments, declare));
    }
    for (const Op& op : region.ops) {
      print_op(op, indent + "  ");
    }
    text_ += fmt::format("{0}  \"gf.yield\"({1}) : ({2}) -> ()\n{0}}}", indent,
                         names(region.yielded), types(region.yielded));
  }

  void print_op(const Op& op, const std::string& indent) {
    text_ += indent + names(op.results) + (op.results.empty() ? "" : " = ");
    text_ += fmt::format("\"{}\"({})", name_of(op), names(op.operands));
    for (const Region& region : op.regions) {
      text_ += &region == op.regions.data() ? " (" : ", ";
      print_region(region, indent);
    }
    Attributes attributes = op.attributes;
    attributes.entries["id"] = op.id;
    text_ += fmt::format("{} {} : ({}) -> ({})", op.regions.empty() ? "" : ")", spelled(attributes),
                         types(op.operands), types(op.results));
    if (locations_ == Locations::shown) {
      text_ += fmt::format(" loc({}:{}:0)", spelled(op.location.file), op.location.line);
    }
    text_ += '\n';
  }

  const Program& program_;
  Locations locations_;
  std::map<ValueId, std::size_t> numbers_;
  std::string text_;
};

} // namespace

std::string_view element_type_name(DType dtype) {
  constexpr std::array<std::string_view, 7> names{"i1", "i32", "i64", "f32", "f64", "f16", "bf16"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::string print_reducer(const Program& program, const Op& apply, const std::string& name) {
  return Printer(program, Locations::shown).reducer(apply, name);
}

std::string print(const Program& program, Locations locations) {
  return Printer(program, locations).run();
}

} // namespace tiga::ir
