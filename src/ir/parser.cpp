#include <algorithm>
#include <bit>
#include <cctype>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "ir/text.hpp"

namespace tiga::ir {
namespace {

constexpr int max_nesting = 64;

/// An operation as it is written, before its name is looked up.
struct Statement {
  std::string name;
  Op op;
};

class Parser {
public:
  explicit Parser(std::string_view text) : text_(text) {}

  Program run() {
    try {
      Statement root = statement(0);
      if (root.name != "gf.program" || root.op.regions.size() != 1 || peek() != '\0' ||
          position_ != text_.size()) {
        reject("expected one gf.program with one region");
      }
      const Attributes& attributes = root.op.attributes;
      if (attributes.integer("version") != text_version) {
        reject("the program has version {}, but this Tiga reads version {}",
               attributes.integer("version"), text_version);
      }
      program_.body = std::move(root.op.regions[0]);
      program_.input_names = attributes.texts("inputs");
      program_.output_names = attributes.texts("outputs");
      return std::move(program_);
    } catch (const Error& error) {
      reject("program text, line {}: {}", 1 + std::ranges::count(text_.substr(0, position_), '\n'),
             error.what());
    }
  }

private:
  std::string_view rest() const { return text_.substr(position_); }

  /// The next character that is neither space nor comment, or 0 at the end.
  char peek() {
    while (!rest().empty()) {
      if (rest().starts_with("//")) {
        position_ += std::min(rest().find('\n'), rest().size());
      } else if (std::isspace(static_cast<unsigned char>(rest().front())) != 0) {
        ++position_;
      } else {
        return rest().front();
      }
    }
    return '\0';
  }

  bool accept(std::string_view token) {
    peek();
    const bool found = rest().starts_with(token);
    position_ += found ? token.size() : 0;
    return found;
  }

  [[noreturn]] void expected(std::string_view what) const {
    reject("expected {}, but found {}", what, excerpt(rest().substr(0, rest().find('\n'))));
  }

  void expect(std::string_view token) {
    if (!accept(token)) {
      expected(excerpt(token));
    }
  }

  /// Calls `element` for each member of a comma-separated list, up to and including `close`.
  void list(std::string_view close, FunctionRef<void()> element) {
    if (!accept(close)) {
      do {
        element();
      } while (accept(","));
      expect(close);
    }
  }

  std::string_view run_of(std::string_view letters, std::string_view what) {
    peek();
    const std::string_view run = rest().substr(0, rest().find_first_not_of(letters));
    if (run.empty()) {
      expected(what);
    }
    position_ += run.size();
    return run;
  }

  std::string_view word() {
    return run_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_", "a name");
  }

  template <class T> static T number_from(std::string_view digits) {
    const std::optional<T> number = parse_number<T>(digits);
    if (!number) {
      reject("{} is not a number that fits", excerpt(digits));
    }
    return *number;
  }

  static std::uint64_t hexadecimal(std::string_view digits) {
    std::uint64_t bits = 0;
    const auto [end, status] = std::from_chars(digits.begin(), digits.end(), bits, 16);
    if (status != std::errc() || end != digits.end()) {
      reject("{} is not hexadecimal", excerpt(digits));
    }
    return bits;
  }

  std::int64_t integer() { return number_from<std::int64_t>(run_of("-0123456789", "an integer")); }

  std::string string() {
    expect("\"");
    std::string content;
    while (!rest().starts_with('"')) {
      if (rest().size() < 3 || rest().starts_with('\n')) {
        expected("the end of a string");
      }
      const bool escaped = rest().starts_with('\\');
      content += escaped ? static_cast<char>(hexadecimal(rest().substr(1, 2))) : rest().front();
      position_ += escaped ? 3 : 1;
    }
    ++position_;
    return content;
  }

  Attribute number() {
    if (accept("0x")) {
      const auto value = std::bit_cast<double>(hexadecimal(word()));
      expect(":");
      expect("f64");
      return value;
    }
    const std::string_view digits = run_of("+-.0123456789eE", "an attribute value");
    if (accept(":") && !accept("i64")) {
      expect("f64");
      return number_from<double>(digits);
    }
    return number_from<std::int64_t>(digits);
  }

  Attribute attribute() {
    if (peek() == '"') {
      return string();
    }
    if (!accept("[")) {
      return number();
    }
    if (peek() == '"') {
      std::vector<std::string> texts;
      list("]", [&] { texts.push_back(string()); });
      return texts;
    }
    std::vector<std::int64_t> integers;
    list("]", [&] { integers.push_back(integer()); });
    return integers;
  }

  DType element_type() {
    for (const DType dtype : {DType::boolean, DType::int32, DType::int64, DType::float32,
                              DType::float64, DType::float16, DType::bfloat16}) {
      if (accept(element_type_name(dtype))) {
        return dtype;
      }
    }
    expected("an element type");
  }

  Type type() {
    if (accept("!gf.relation<")) {
      std::vector<std::string> spaces;
      list(">", [&] { spaces.push_back(string()); });
      if (spaces.size() != 3) {
        reject("a relation type names three spaces");
      }
      return RelationType{spaces[0], spaces[1], spaces[2]};
    }
    expect("tensor<");
    const bool has_rows = accept("?x");
    TensorType tensor;
    while (std::isdigit(static_cast<unsigned char>(peek())) != 0) {
      tensor.shape.push_back(integer());
      expect("x");
    }
    tensor.dtype = element_type();
    if (has_rows) {
      expect(",");
      tensor.space = string();
    }
    expect(">");
    return tensor;
  }

  std::vector<Type> types() {
    std::vector<Type> parsed;
    if (accept("(")) {
      list(")", [&] { parsed.push_back(type()); });
    } else {
      parsed.push_back(type());
    }
    return parsed;
  }

  std::string_view value_name() {
    expect("%");
    return word();
  }

  ValueId define(std::string_view name, Type value_type) {
    const ValueId value = program_.add_value(std::move(value_type));
    values_[name] = value;
    return value;
  }

  ValueId use() {
    const std::string_view name = value_name();
    const auto found = values_.find(name);
    if (found == values_.end()) {
      reject("%{} is not defined", name);
    }
    return found->second;
  }

  Region region(int depth) {
    if (depth > max_nesting) {
      reject("regions nest more than {} deep", max_nesting);
    }
    Region parsed;
    expect("{");
    if (accept("^bb0(")) {
      list(")", [&] {
        const std::string_view name = value_name();
        expect(":");
        parsed.arguments.push_back(define(name, type()));
      });
      expect(":");
    }
    while (true) {
      auto [name, op] = statement(depth);
      if (name == "gf.yield") {
        parsed.yielded = std::move(op.operands);
        expect("}");
        return parsed;
      }
      const std::optional<Op> known = op_named(name);
      if (!known) {
        reject("the operation {} is unknown", excerpt(name));
      }
      op.kind = known->kind;
      op.scalar = known->scalar;
      op.id = op.attributes.integer("id");
      op.attributes.entries.erase("id");
      parsed.ops.push_back(std::move(op));
    }
  }

  Statement statement(int depth) {
    std::vector<std::string_view> result_names;
    if (peek() == '%') {
      list("=", [&] { result_names.push_back(value_name()); });
    }
    Statement parsed{string(), {}};
    Op& op = parsed.op;
    expect("(");
    list(")", [&] { op.operands.push_back(use()); });
    if (accept("(")) {
      list(")", [&] { op.regions.push_back(region(depth + 1)); });
    }
    if (accept("{")) {
      list("}", [&] {
        const std::string name(word());
        expect("=");
        op.attributes.entries[name] = attribute();
      });
    }
    signature(op, result_names);
    if (accept("loc(")) {
      op.location.file = string();
      expect(":");
      op.location.line = integer();
      expect(":");
      integer();
      expect(")");
    }
    return parsed;
  }

  void signature(Op& op, const std::vector<std::string_view>& result_names) {
    expect(":");
    if (!std::ranges::equal(types(), op.operands, {}, {},
                            [&](ValueId operand) { return program_.types[operand]; })) {
      reject("the operands do not have the types that are written for them");
    }
    expect("->");
    const std::vector<Type> result_types = types();
    if (result_types.size() != result_names.size()) {
      reject("{} results have {} types", result_names.size(), result_types.size());
    }
    for (std::size_t index = 0; index < result_types.size(); ++index) {
      op.results.push_back(define(result_names[index], result_types[index]));
    }
  }

  std::string_view text_;
  std::size_t position_ = 0;
  Program program_;
  std::map<std::string_view, ValueId> values_;
};

} // namespace

Program parse(std::string_view text) {
  return Parser(text).run();
}

} // namespace tiga::ir
