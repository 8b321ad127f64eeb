#include "kernels/loop_ir.hpp"

#include <algorithm>
#include <limits>

#include "base/numbers.hpp"

namespace tiga::kernels {
namespace {

using ir::ScalarOp;

constexpr std::size_t largest_stack_local = 4096;
constexpr std::size_t most_stack_bytes = 1 << 18;

constexpr RegType pointer_to(Memory memory) {
  return {.is_pointer = true, .memory = memory};
}

} // namespace

LoopWriter::LoopWriter(int team_lanes)
    : function_{.team_lanes = team_lanes},
      table_(append({Code::parameter, pointer_to(Memory::read_only), {}, 0})),
      visit_(append({Code::parameter, pointer_to(Memory::read_only), {}, 1})),
      scratch_(append({Code::parameter, pointer_to(Memory::scratch), {}, 2})) {}

Reg LoopWriter::append(Instruction instruction) {
  function_.code.push_back(std::move(instruction));
  return static_cast<Reg>(function_.code.size() - 1);
}

Reg LoopWriter::index(std::int64_t value) {
  return constant(DType::int64, value, 0);
}

Reg LoopWriter::constant(DType dtype, std::int64_t integer, double real) {
  return append({Code::constant, {dtype}, {}, integer, real});
}

Reg LoopWriter::scalar(ScalarOp op, std::vector<Reg> operands) {
  RegType type = type_of(operands.back());
  for (const Reg operand : operands) {
    type.lanes = std::max(type.lanes, type_of(operand).lanes);
  }
  for (Reg& operand : operands) {
    operand = splat(operand, type.lanes);
  }
  if (ir::info_of(op).rule == ir::TypeRule::comparison) {
    type.dtype = DType::boolean;
  }
  return append({.code = Code::scalar, .type = type, .operands = std::move(operands), .op = op});
}

Reg LoopWriter::multiply_add(Reg left, Reg right, Reg addend) {
  const RegType type = type_of(addend);
  return append({Code::fused, type, {splat(left, type.lanes), splat(right, type.lanes), addend}});
}

Reg LoopWriter::divide(Reg value, std::int64_t divisor) {
  return divisor == 1 ? value : scalar(ScalarOp::divide, {value, index(divisor)});
}

Reg LoopWriter::remainder(Reg value, std::int64_t divisor) {
  return subtract(value, scale(divide(value, divisor), divisor));
}

Reg LoopWriter::scale(Reg value, std::int64_t factor) {
  return scalar(ScalarOp::multiply, {value, index(factor)});
}

Reg LoopWriter::choose(Reg condition, Reg if_true, Reg if_false) {
  return scalar(ScalarOp::where, {condition, if_true, if_false});
}

Reg LoopWriter::cast(Reg value, DType dtype) {
  const DType from = type_of(value).dtype;
  if ((is_half(from) || is_half(dtype)) && from != DType::float32 && dtype != DType::float32) {
    value = cast(value, DType::float32);
  }
  return append({Code::cast, {dtype, type_of(value).lanes}, {value}});
}

Reg LoopWriter::splat(Reg value, int lanes) {
  const RegType type = type_of(value);
  return type.lanes == lanes ? value : append({Code::splat, {type.dtype, lanes}, {value}});
}

Reg LoopWriter::extract(Reg vector, int first, int lanes) {
  const RegType type = type_of(vector);
  return type.lanes == lanes ? vector
                             : append({Code::extract, {type.dtype, lanes}, {vector}, first});
}

Reg LoopWriter::assemble(int lanes, FunctionRef<Reg(int)> lane_value) {
  std::vector<Reg> values(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    values[lane] = lane_value(lane);
  }
  return lanes == 1 ? values[0]
                    : append({Code::assemble, {type_of(values[0]).dtype, lanes}, values});
}

Reg LoopWriter::fold(Fold fold, Reg left, Reg right) {
  return scalar(ir::scalar_op_of(fold), {left, right});
}

Reg LoopWriter::fold_identity(Fold fold, DType dtype) {
  if (fold == Fold::sum) {
    return constant(dtype, 0, 0);
  }
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const std::int64_t highest = dtype == DType::int32 ? std::numeric_limits<std::int32_t>::max()
                                                     : std::numeric_limits<std::int64_t>::max();
  return fold == Fold::min ? constant(dtype, highest, infinity)
                           : constant(dtype, -highest - 1, -infinity);
}

Reg LoopWriter::fold_lanes(Fold fold, Reg vector) {
  const int lanes = type_of(vector).lanes;
  if (lanes == 1) {
    return vector;
  }
  const int half = lanes / 2;
  const Reg low = extract(vector, 0, half);
  const Reg folded = fold_lanes(fold, this->fold(fold, low, extract(vector, half, half)));
  return lanes % 2 == 0 ? folded : this->fold(fold, folded, extract(vector, lanes - 1, 1));
}

Reg LoopWriter::local(DType dtype, std::int64_t count) {
  const std::size_t bytes = count * size_of(dtype);
  return bytes <= largest_stack_local && stack_bytes_ < most_stack_bytes ? on_stack(bytes)
                                                                         : in_scratch(bytes);
}

Reg LoopWriter::on_stack(std::size_t bytes) {
  stack_bytes_ += round_up(bytes, 64);
  return append({Code::local, pointer_to(Memory::local), {}, static_cast<std::int64_t>(bytes)});
}

Reg LoopWriter::in_scratch(std::size_t bytes) {
  const auto offset = static_cast<std::int64_t>(function_.scratch_bytes);
  function_.scratch_bytes += round_up(bytes, 64);
  return advance(scratch_, offset);
}

Reg LoopWriter::in_block(std::size_t bytes) {
  const auto offset = static_cast<std::int64_t>(function_.block_bytes);
  function_.block_bytes += round_up(bytes, 64);
  return append({Code::shared, pointer_to(Memory::written), {}, offset});
}

Reg LoopWriter::advance(Reg pointer, Reg count, std::size_t bytes_each) {
  return append(
      {Code::advance, type_of(pointer), {pointer, count}, static_cast<std::int64_t>(bytes_each)});
}

Reg LoopWriter::advance(Reg pointer, std::int64_t bytes) {
  return advance(pointer, index(bytes), 1);
}

Reg LoopWriter::load(Reg pointer, DType dtype, int lanes) {
  return append({Code::load, {dtype, lanes}, {pointer}});
}

Reg LoopWriter::load_pointer(Reg pointer, Memory memory, std::size_t item_bytes) {
  return append(
      {Code::load, pointer_to(memory), {pointer}, std::int64_t(alignment_for(item_bytes))});
}

Reg LoopWriter::load_index(Reg table, Reg position, std::size_t bytes_each) {
  return append({Code::load_index,
                 {},
                 {advance(table, position, bytes_each)},
                 static_cast<std::int64_t>(bytes_each)});
}

void LoopWriter::store(Reg pointer, Reg value) {
  append({Code::store, type_of(value), {pointer, value}});
}

void LoopWriter::prefetch(Reg pointer) {
  append({Code::prefetch, {}, {pointer}});
}

void LoopWriter::loop(Reg begin, Reg end, std::int64_t step, FunctionRef<void(Reg)> body) {
  body(append({Code::loop, type_of(begin), {begin, end}, step}));
  append({Code::end});
}

void LoopWriter::when(Reg condition, FunctionRef<void()> body) {
  append({Code::when, {}, {condition}});
  body();
  append({Code::end});
}

void LoopWriter::unless(Reg condition, FunctionRef<void()> body) {
  when(scalar(ScalarOp::logical_not, {condition}), body);
}

void LoopWriter::leave_if(Reg condition) {
  append({Code::leave, {}, {condition}});
}

Reg LoopWriter::thread() {
  return append({Code::thread});
}

Reg LoopWriter::threads() {
  return append({Code::thread, {}, {}, 1});
}

Reg LoopWriter::shift_left(Reg value, Reg bits) {
  return append({Code::shift, type_of(value), {value, bits}, 1});
}

Reg LoopWriter::shift_right(Reg value, Reg bits) {
  return append({Code::shift, type_of(value), {value, bits}});
}

Reg LoopWriter::shuffle(Reg value, Reg distance, Reg width) {
  return append({Code::shuffle, type_of(value), {value, distance, width}});
}

void LoopWriter::barrier(int threads) {
  append({Code::barrier, {}, {}, threads});
}

void LoopWriter::sweep(Reg begin, Reg end, Reg step, FunctionRef<void(Reg)> body) {
  body(append({Code::sweep, type_of(begin), {begin, end, step}}));
  append({Code::end});
}

} // namespace tiga::kernels
