#include <array>

#include <fmt/ranges.h>

#include "kernels/loop_ir.hpp"

namespace tiga::kernels {
namespace {

constexpr auto code_names = std::to_array<std::string_view>(
    {"parameter", "constant", "",        "fused", "cast",       "splat",  "extract", "assemble",
     "local",     "shared",   "advance", "load",  "load_index", "thread", "shift",   "shuffle",
     "store",     "prefetch", "barrier", "leave", "sweep",      "loop",   "when",    "end"});
static_assert(code_names.size() == static_cast<std::size_t>(Code::end) + 1);

std::string spelled(const RegType& type) {
  const std::string element(type.is_pointer ? "pointer" : name_of(type.dtype));
  return type.lanes == 1 ? element : fmt::format("{} x {}", type.lanes, element);
}

std::string operand(const LoopFunction& function, Reg reg) {
  const Instruction& source = function.code[reg];
  if (source.code != Code::constant) {
    return fmt::format("%{}", reg);
  }
  return is_floating(source.type.dtype) ? fmt::format("{:#}", source.real)
                                        : std::to_string(source.integer);
}

/// The word for an instruction's `integer`, if it has one.
std::string_view integer_label(Code code) {
  switch (code) {
  case Code::parameter:
  case Code::thread:
    return "number";
  case Code::shift:
    return "left";
  case Code::extract:
    return "from";
  case Code::local:
  case Code::shared:
  case Code::advance:
  case Code::load_index:
    return "bytes";
  case Code::loop:
    return "step";
  default:
    return {};
  }
}

} // namespace

std::string print(const LoopFunction& function) {
  std::string text;
  std::size_t depth = 0;
  for (std::size_t reg = 0; reg < function.code.size(); ++reg) {
    const Instruction& instruction = function.code[reg];
    const Code code = instruction.code;
    if (code == Code::constant) {
      continue;
    }
    std::vector<std::string> words;
    words.reserve(instruction.operands.size() + 1);
    for (const Reg used : instruction.operands) {
      words.push_back(operand(function, used));
    }
    if (!integer_label(code).empty()) {
      words.push_back(fmt::format("{} {}", integer_label(code), instruction.integer));
    }
    const std::string_view name = code == Code::scalar
                                      ? ir::short_name_of(instruction.op)
                                      : code_names.at(static_cast<std::size_t>(code));
    depth -= code == Code::end ? 1 : 0;
    text.append(2 * depth, ' ');
    if (code < Code::store || code == Code::sweep || code == Code::loop) {
      text += fmt::format("%{}: {} = ", reg, spelled(instruction.type));
    }
    text += fmt::format("{}{}{}\n", name, words.empty() ? "" : " ", fmt::join(words, ", "));
    depth += code >= Code::sweep && code <= Code::when ? 1 : 0;
  }
  return text;
}

} // namespace tiga::kernels
