#pragma once

// The loop IR: structured loops over vector registers and memory. An emitter only spells it.

#include <bit>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "ir/scalar_ops.hpp"
#include "tiga/dtype.hpp"

namespace tiga::kernels {

/// The position of the instruction that computes a value. It is visible to the end of its block.
using Reg = int;

/// What a pointer leads to.
enum class Memory : std::uint8_t {
  written,   ///< A result, or anything else.
  read_only, ///< What no thread writes during this launch.
  scratch,   ///< A thread's own on the CPU, and its team's on a GPU.
  local,
};

struct RegType {
  DType dtype = DType::int64;
  int lanes = 1;
  bool is_pointer = false;
  Memory memory = Memory::written;
};

/// `shared`, `thread`, `shift`, `shuffle`, `barrier` and `sweep` are for a GPU alone, and `leave`
/// is for the CPU.
enum class Code : std::uint8_t {
  parameter,  ///< Pointer number `integer` of the function's three: table, visit and scratch.
  constant,   ///< `real` for a float, and `integer` otherwise.
  scalar,     ///< `op` on operands with equal lanes. `where` also chooses between pointers.
  fused,      ///< (x, y, z): x * y + z, rounded once where the processor can.
  cast,       ///< (value). A half is cast only to and from float32.
  splat,      ///< (value): one lane, repeated.
  extract,    ///< (vector): its lanes from `integer` on.
  assemble,   ///< (lane...)
  local,      ///< A pointer to `integer` bytes that are private to this call.
  shared,     ///< A pointer `integer` bytes into the memory of this block of threads.
  advance,    ///< (pointer, count): `count` times `integer` bytes further on.
  load,       ///< (pointer). A pointer that it loads is a multiple of `integer` on a GPU.
  load_index, ///< (pointer): an unsigned number of `integer` bytes, as an int64.
  thread,     ///< This thread's index in the launch, or if `integer` is 1 the number of threads.
  shift,      ///< (value, bits): to the left if `integer` is 1, and otherwise to the right.
  shuffle,    ///< (value, distance, width): that of the lane at `distance`, by exclusive or.
  store,      ///< (pointer, value)
  prefetch,   ///< (pointer)
  barrier,    ///< Waits for this team or block of `integer` threads, and sees what they stored.
  leave,      ///< (condition): if it is true, ends the loop that this stands directly in.
  sweep,      ///< (begin, end, step): a loop whose step is not a constant.
  loop,       ///< (begin, end): opens a block that runs for each index in steps of `integer`.
  when,       ///< (condition): opens a block that runs if it is true.
  end,        ///< Closes the innermost block.
};

struct Instruction {
  Code code = Code::end;
  RegType type = {};
  std::vector<Reg> operands = {};
  std::int64_t integer = 0;
  double real = 0;
  ir::ScalarOp op = ir::ScalarOp::add;
};

struct LoopFunction {
  std::vector<Instruction> code = {};
  std::size_t scratch_bytes = 0; ///< What each thread or team must pass as its third parameter.
  int team_lanes = 1;
  std::size_t block_bytes = 0;   ///< What `shared` points into.
  std::int64_t tile = 0;         ///< How many edges or rows it computes at once, if it has tiles.
  std::size_t tiled_results = 0; ///< The first so many are delivered by whole blocks.
};

/// What a GPU kernel may assume of the address of an array with such items.
constexpr std::size_t alignment_for(std::size_t item_bytes) {
  return std::size_t{1} << std::countr_zero(item_bytes | 16);
}

/// The function as text, for people to read.
std::string print(const LoopFunction& function);

/// Writes a LoopFunction. Where lanes differ, an operand of one lane is repeated.
class LoopWriter {
public:
  explicit LoopWriter(int team_lanes = 1);

  Reg table() const { return table_; }
  Reg visit() const { return visit_; }
  const RegType& type_of(Reg reg) const { return function_.code[reg].type; }

  Reg index(std::int64_t value);
  Reg constant(DType dtype, std::int64_t integer, double real);
  Reg scalar(ir::ScalarOp op, std::vector<Reg> operands);
  Reg add(Reg left, Reg right) { return scalar(ir::ScalarOp::add, {left, right}); }
  Reg subtract(Reg left, Reg right) { return scalar(ir::ScalarOp::subtract, {left, right}); }
  Reg multiply_add(Reg left, Reg right, Reg addend);
  Reg least(Reg left, Reg right) { return scalar(ir::ScalarOp::minimum, {left, right}); }
  Reg less(Reg left, Reg right) { return scalar(ir::ScalarOp::less, {left, right}); }
  Reg divide(Reg value, std::int64_t divisor);
  Reg remainder(Reg value, std::int64_t divisor);
  Reg scale(Reg value, std::int64_t factor);
  Reg choose(Reg condition, Reg if_true, Reg if_false);
  Reg cast(Reg value, DType dtype);
  Reg splat(Reg value, int lanes);
  Reg extract(Reg vector, int first, int lanes);
  Reg assemble(int lanes, FunctionRef<Reg(int lane)> lane_value);

  Reg fold(Fold fold, Reg left, Reg right);
  Reg fold_identity(Fold fold, DType dtype);
  /// Folds a vector's lanes into one, over a tree that depends on their number alone.
  Reg fold_lanes(Fold fold, Reg vector);

  /// Room for `count` elements: in registers or on the stack if it is small, in scratch otherwise.
  Reg local(DType dtype, std::int64_t count);
  Reg on_stack(std::size_t bytes);
  Reg in_scratch(std::size_t bytes);
  Reg in_block(std::size_t bytes);
  Reg advance(Reg pointer, Reg count, std::size_t bytes_each);
  Reg advance(Reg pointer, std::int64_t bytes);
  Reg load(Reg pointer, DType dtype, int lanes = 1);
  Reg load_pointer(Reg pointer, Memory memory, std::size_t item_bytes);
  /// Entry `position` of a table of unsigned numbers that have `bytes_each`.
  Reg load_index(Reg table, Reg position, std::size_t bytes_each);
  void store(Reg pointer, Reg value);
  void prefetch(Reg pointer);

  void loop(Reg begin, Reg end, std::int64_t step, FunctionRef<void(Reg index)> body);
  void when(Reg condition, FunctionRef<void()> body);
  void unless(Reg condition, FunctionRef<void()> body);
  void leave_if(Reg condition);

  Reg thread();
  Reg threads();
  Reg shift_left(Reg value, Reg bits);
  Reg shift_right(Reg value, Reg bits);
  /// All of the aligned `width` lanes around this one must take part.
  Reg shuffle(Reg value, Reg distance, Reg width);
  void barrier() { barrier(function_.team_lanes); }
  void barrier(int threads);
  void sweep(Reg begin, Reg end, Reg step, FunctionRef<void(Reg index)> body);

  LoopFunction finish() && { return std::move(function_); }

private:
  Reg append(Instruction instruction);

  LoopFunction function_;
  Reg table_;
  Reg visit_;
  Reg scratch_;
  std::size_t stack_bytes_ = 0;
};

} // namespace tiga::kernels
