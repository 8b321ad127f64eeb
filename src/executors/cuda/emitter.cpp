// Every lane of a vector becomes a variable. Lanes meet again only in loads and stores, which are
// as wide as their addresses are known to be aligned.

#include "executors/cuda/emitter.hpp"

#include <cstddef>

#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "device/kernel.hpp"

namespace tiga::executors::cuda {
namespace {

using ir::ScalarOp;
using kernels::alignment_for;
using kernels::Code;
using kernels::Instruction;
using kernels::Memory;
using kernels::RegType;
using Lanes = std::vector<std::string>;

constexpr std::size_t most_shared_bytes = 48 << 10;
constexpr std::int64_t most_unrolled_steps = 4;

struct Value {
  Lanes lanes = {};
  std::size_t multiple = 1;             ///< A power of two that divides an address or an integer.
  std::optional<std::size_t> word = {}; ///< Of the kernel's, if it points at one.
};

std::string type_name(const RegType& type) {
  return std::string(type.is_pointer ? "char*" : device::cuda_type_of(type.dtype));
}

std::string stored_name(DType dtype) {
  return std::string(dtype == DType::boolean ? "unsigned char" : device::cuda_type_of(dtype));
}

/// Floats are given by their bits, which no literal has for infinity or NaN.
std::string constant(const Instruction& instruction) {
  const double real = instruction.real;
  switch (instruction.type.dtype) {
  case DType::float32:
    return fmt::format("__uint_as_float({:#x}u)",
                       std::bit_cast<std::uint32_t>(static_cast<float>(real)));
  case DType::float64:
    return fmt::format("__longlong_as_double({:#x}ull)", std::bit_cast<std::uint64_t>(real));
  case DType::int32:
  case DType::int64:
    if (instruction.integer >= 0) {
      return fmt::format("{}{}", instruction.integer,
                         instruction.type.dtype == DType::int64 ? "ll" : "");
    }
    [[fallthrough]];
  default:
    return fmt::format("({}){:#x}ull", type_name(instruction.type),
                       static_cast<std::uint64_t>(instruction.integer));
  }
}

/// `dtype` is that of the last operand.
std::string scalar(ScalarOp op, DType dtype, const Lanes& operands) {
  const std::string& left = operands.front();
  const std::string& right = operands.back();
  const bool floating = is_floating(dtype);
  const auto call = [&](std::string_view name) {
    return fmt::format("{}({})", name, fmt::join(operands, ", "));
  };
  const auto math = [&](std::string_view name) {
    return call(fmt::format("{}{}", name, dtype == DType::float32 ? "f" : ""));
  };
  const auto infix = [&](std::string_view sign) {
    return fmt::format("{} {} {}", left, sign, right);
  };
  const std::string negated = fmt::format("subtract(({})0, {})", device::cuda_type_of(dtype), left);
  switch (op) {
  case ScalarOp::add:
  case ScalarOp::subtract:
  case ScalarOp::multiply:
  case ScalarOp::minimum:
  case ScalarOp::maximum:
    return call(ir::short_name_of(op));
  case ScalarOp::divide:
    return floating ? infix("/") : call("quotient");
  case ScalarOp::negate:
    return floating ? "-" + left : negated;
  case ScalarOp::abs:
    return floating ? math("fabs") : fmt::format("{0} < 0 ? {1} : {0}", left, negated);
  case ScalarOp::round:
    return math("rint");
  case ScalarOp::sqrt:
  case ScalarOp::floor:
  case ScalarOp::exp:
  case ScalarOp::expm1:
  case ScalarOp::log:
  case ScalarOp::log1p:
  case ScalarOp::sin:
  case ScalarOp::cos:
  case ScalarOp::tan:
  case ScalarOp::asin:
  case ScalarOp::acos:
  case ScalarOp::atan:
  case ScalarOp::atan2:
  case ScalarOp::sinh:
  case ScalarOp::cosh:
  case ScalarOp::tanh:
  case ScalarOp::erf:
  case ScalarOp::pow:
    return math(ir::short_name_of(op));
  case ScalarOp::chain:
    return fmt::format("{} != 0 ? {} : 0", left, infix("*"));
  case ScalarOp::stop_gradient:
  case ScalarOp::checkpoint:
    return left;
  case ScalarOp::less:
    return infix("<");
  case ScalarOp::less_equal:
    return infix("<=");
  case ScalarOp::equal:
    return infix("==");
  case ScalarOp::logical_and:
    return infix("&&");
  case ScalarOp::logical_or:
    return infix("||");
  case ScalarOp::logical_not:
    return "!" + left;
  case ScalarOp::where:
    break;
  }
  return fmt::format("{} ? {} : {}", left, operands[1], right);
}

std::string cast(const std::string& value, DType from, DType to) {
  if (is_half(from) || is_half(to)) {
    return fmt::format("{}_{}({})", is_half(from) ? "from" : "to",
                       name_of(is_half(from) ? from : to), value);
  }
  const bool saturates = is_floating(from) && !is_floating(to) && to != DType::boolean;
  return fmt::format("{}<{}>({})", saturates ? "saturated" : "static_cast",
                     device::cuda_type_of(to), value);
}

class Emitter {
public:
  explicit Emitter(const kernels::LoopFunction& function)
      : function_(function), values_(function.code.size()) {}

  std::string run(bool block_is_shared) {
    if (function_.block_bytes > 0 && block_is_shared) {
      line("extern __shared__ uint4 dynamic[];");
      line("char* const block = (char*)dynamic;");
    } else if (function_.block_bytes > 0) {
      line("char* const block = table.word[{}] + blockIdx.x * {}ll;",
           offsetof(kernels::Launch, block_memory) / sizeof(void*), function_.block_bytes);
    }
    for (reg_ = 0; reg_ < values_.size(); ++reg_) {
      values_[reg_] = spell(function_.code[reg_]);
      values_[reg_].multiple = alignment_for(multiple_of(function_.code[reg_]));
    }
    return locals_ + body_;
  }

private:
  template <class... Args> void line(fmt::format_string<Args...> format, Args&&... args) {
    body_.append(2 * depth_, ' ');
    body_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  const Instruction& maker(std::size_t operand) const {
    return function_.code[function_.code[reg_].operands[operand]];
  }
  const Value& given(std::size_t operand) const {
    return values_[function_.code[reg_].operands[operand]];
  }
  const std::string& only(std::size_t operand) const { return given(operand).lanes[0]; }

  /// A variable for each lane of the present instruction.
  Value define(FunctionRef<std::string(int lane)> expression) {
    const RegType& type = function_.code[reg_].type;
    Value value;
    for (int lane = 0; lane < type.lanes; ++lane) {
      value.lanes.push_back(type.lanes == 1 ? fmt::format("r{}", reg_)
                                            : fmt::format("r{}_{}", reg_, lane));
      line("{} const {} = {};", type_name(type), value.lanes.back(), expression(lane));
    }
    return value;
  }

  Value define_as(const std::string& expression) {
    return define([&](int) { return expression; });
  }

  std::size_t multiple_of(const Instruction& instruction) const {
    const auto of = [&](std::size_t operand) { return given(operand).multiple; };
    const auto integer = static_cast<std::size_t>(instruction.integer);
    switch (instruction.code) {
    case Code::parameter:
      return 0;
    case Code::constant:
    case Code::shared:
      return integer;
    case Code::load:
      return instruction.type.is_pointer ? integer : 1;
    case Code::advance:
      return of(0) | (of(1) * integer);
    case Code::loop:
      return of(0) | integer;
    case Code::scalar:
      break;
    default:
      return 1;
    }
    switch (instruction.op) {
    case ScalarOp::multiply:
      return of(0) * of(1);
    case ScalarOp::add:
    case ScalarOp::subtract:
      return of(0) | of(1);
    case ScalarOp::where:
      return of(1) | of(2);
    default:
      return 1;
    }
  }

  Value scratch() {
    const std::size_t bytes = function_.scratch_bytes;
    const int lanes = function_.team_lanes;
    if (bytes == 0) {
      return {};
    }
    if (!has_shared_scratch(function_)) {
      return define_as(fmt::format("table.word[{}] + thread / {} * {}",
                                   offsetof(kernels::Launch, scratch) / sizeof(void*), lanes,
                                   bytes));
    }
    line("__shared__ uint4 scratch[{}];", bytes / 16 * device::block_threads / lanes);
    return define_as(fmt::format("(char*)scratch + threadIdx.x / {} * {}", lanes, bytes));
  }

  /// Calls `access` for each run of `lanes` at the address in the first operand that one
  /// instruction can move.
  void for_each_pack(
      DType dtype, int lanes,
      FunctionRef<void(int first, int count, const std::string& type, const std::string& at)>
          access) {
    const std::size_t size = size_of(dtype);
    for (int first = 0, count = 0; first < lanes; first += count) {
      const std::size_t aligned = alignment_for(given(0).multiple | (first * size));
      count = static_cast<int>(
          std::bit_floor(std::clamp<std::size_t>(aligned / size, 1, lanes - first)));
      access(first, count, fmt::format("Pack<{}, {}>", stored_name(dtype), count),
             first == 0 ? only(0) : fmt::format("{} + {}", only(0), first * size));
    }
  }

  Value load(const RegType& type) {
    if (const std::optional<std::size_t> word = given(0).word) {
      return define_as(fmt::format("({})table.word[{}]", type_name(type), *word));
    }
    const bool is_fixed = maker(0).type.memory == Memory::read_only;
    Lanes loaded;
    for_each_pack(type.dtype, type.lanes, [&](int first, int count, auto& pack, auto& at) {
      const std::string read =
          is_fixed ? fmt::format("fetch<{}>({})", pack, at) : fmt::format("*({}*)({})", pack, at);
      line("const auto p{}_{} = {};", reg_, first, read);
      for (int lane = 0; lane < count; ++lane) {
        loaded.push_back(fmt::format("p{}_{}.at[{}]", reg_, first, lane));
      }
    });
    return define([&](int lane) { return loaded[lane]; });
  }

  void store(const RegType& type) {
    for_each_pack(type.dtype, type.lanes, [&](int first, int count, auto& pack, auto& at) {
      line("*({0}*)({1}) = {0}{{{{{2}}}}};", pack, at,
           fmt::join(std::span(given(1).lanes).subspan(first, count), ", "));
    });
  }

  Value advance(std::int64_t bytes_each) {
    if (const std::optional<std::size_t> word = given(0).word) {
      ensure(maker(1).code == Code::constant, "a kernel knows which of its words it reads");
      return {.word = *word + (maker(1).integer * bytes_each / sizeof(void*))};
    }
    return define_as(fmt::format("{} + {} * {}ll", only(0), only(1), bytes_each));
  }

  /// A short loop of known length is unrolled, so that what it indexes can stay in registers.
  Value open_loop(const std::string& step) {
    const bool is_known = maker(0).code == Code::constant && maker(1).code == Code::constant;
    line("#pragma unroll {}", is_known ? most_unrolled_steps : 1);
    line("for ({4} r{0} = {1}; r{0} < {2}; r{0} += {3}) {{", reg_, only(0), only(1), step,
         type_name(maker(0).type));
    ++depth_;
    return {{fmt::format("r{}", reg_)}};
  }

  Value spell(const Instruction& instruction) {
    const RegType& type = instruction.type;
    const std::int64_t integer = instruction.integer;
    const auto across = [&](int lane) {
      Lanes operands;
      for (const kernels::Reg reg : instruction.operands) {
        operands.push_back(values_[reg].lanes[lane]);
      }
      return operands;
    };
    switch (instruction.code) {
    case Code::parameter:
      return integer == 2 ? scratch() : Value{.word = integer == 0 ? launch_words : 0};
    case Code::constant:
      return {{constant(instruction)}};
    case Code::scalar:
      return define([&](int lane) {
        return scalar(instruction.op, maker(instruction.operands.size() - 1).type.dtype,
                      across(lane));
      });
    case Code::fused:
      return define([&](int lane) {
        return fmt::format("fma{}({})", type.dtype == DType::float32 ? "f" : "",
                           fmt::join(across(lane), ", "));
      });
    case Code::shared:
      return define_as(fmt::format("block + {}", integer));
    case Code::leave:
      broken_invariant("the lanes of a GPU leave a loop together");
    case Code::cast:
      return define(
          [&](int lane) { return cast(given(0).lanes[lane], maker(0).type.dtype, type.dtype); });
    case Code::splat:
      return {Lanes(type.lanes, only(0))};
    case Code::extract:
      return {
          Lanes(given(0).lanes.begin() + integer, given(0).lanes.begin() + integer + type.lanes)};
    case Code::assemble:
      return {across(0)};
    case Code::local:
      locals_ += fmt::format("  alignas(8) char r{}[{}];\n", reg_, integer);
      return {{fmt::format("r{}", reg_)}};
    case Code::advance:
      return advance(integer);
    case Code::load:
      return load(type);
    case Code::load_index:
      return define_as(
          fmt::format("fetch<unsigned{}>({})", integer == 8 ? " long long" : "", only(0)));
    case Code::thread:
      return {{integer == 0 ? "thread" : "threads"}};
    case Code::shift:
      return define_as(fmt::format("{} {} (int){}", only(0), integer == 1 ? "<<" : ">>", only(1)));
    case Code::shuffle:
      return define([&](int lane) {
        return fmt::format("__shfl_xor_sync(lanes_around({}), +{}, (int){})", only(2),
                           given(0).lanes[lane], only(1));
      });
    case Code::store:
      store(type);
      break;
    case Code::prefetch:
      break;
    case Code::barrier:
      integer == device::block_threads ? line("__syncthreads();")
                                       : line("__syncwarp(lanes_around({}));", integer);
      break;
    case Code::sweep:
      return open_loop(only(2));
    case Code::loop:
      return open_loop(std::to_string(integer));
    case Code::when:
      line("if ({}) {{", only(0));
      ++depth_;
      break;
    case Code::end:
      --depth_;
      line("}}");
      break;
    }
    return {};
  }

  const kernels::LoopFunction& function_;
  std::vector<Value> values_;
  std::size_t reg_ = 0; // the one being spelled
  std::size_t depth_ = 1;
  std::string locals_;
  std::string body_;
};

} // namespace

bool has_shared_scratch(const kernels::LoopFunction& function) {
  return function.scratch_bytes * device::block_threads / function.team_lanes <= most_shared_bytes;
}

bool has_shared_block(const kernels::LoopFunction& function, std::size_t shared_bytes) {
  const std::size_t of_teams = function.scratch_bytes * device::block_threads / function.team_lanes;
  return function.block_bytes + (has_shared_scratch(function) ? of_teams : 0) <= shared_bytes;
}

std::string emit(const kernels::LoopFunction& function, std::size_t table_words,
                 std::size_t shared_bytes) {
  return device::kernel_source(launch_words + table_words,
                               Emitter(function).run(has_shared_block(function, shared_bytes)));
}

} // namespace tiga::executors::cuda
