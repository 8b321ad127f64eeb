#pragma once

// The loop IR: structured loops over vector registers and memory. An emitter only spells it.

#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "ir/scalar_ops.hpp"
#include "tiga/dtype.hpp"

namespace tiga::kernels {

/// The position of the instruction that computes a value. It is visible to the end of its block.
using Reg = int;

struct RegType {
  DType dtype = DType::int64;
  int lanes = 1;
  bool is_pointer = false;
};

enum class Code : std::uint8_t {
  parameter,  ///< Pointer number `integer` of the function's three: table, visit and scratch.
  constant,   ///< `real` for a float, and `integer` otherwise.
  scalar,     ///< `op` on operands with equal lanes. `where` also chooses between pointers.
  cast,       ///< (value). A half is cast only to and from float32.
  splat,      ///< (value): one lane, repeated.
  extract,    ///< (vector): its lanes from `integer` on.
  assemble,   ///< (lane...)
  local,      ///< A pointer to `integer` bytes that are private to this call.
  advance,    ///< (pointer, count): `count` times `integer` bytes further on.
  load,       ///< (pointer)
  load_index, ///< (pointer): an unsigned number of `integer` bytes, as an int64.
  store,      ///< (pointer, value)
  prefetch,   ///< (pointer)
  loop,       ///< (begin, end): opens a block that runs for each int64 in steps of `integer`.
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
  std::vector<Instruction> code;
  std::size_t scratch_bytes = 0; ///< What each thread must pass as its third parameter.
};

/// The function as text, for people to read.
std::string print(const LoopFunction& function);

/// Writes a LoopFunction. Where lanes differ, an operand of one lane is repeated.
class LoopWriter {
public:
  LoopWriter();

  Reg table() const { return table_; }
  Reg visit() const { return visit_; }
  const RegType& type_of(Reg reg) const { return function_.code[reg].type; }

  Reg index(std::int64_t value);
  Reg constant(DType dtype, std::int64_t integer, double real);
  Reg scalar(ir::ScalarOp op, std::vector<Reg> operands);
  Reg add(Reg left, Reg right) { return scalar(ir::ScalarOp::add, {left, right}); }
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
  Reg advance(Reg pointer, Reg count, std::size_t bytes_each);
  Reg advance(Reg pointer, std::int64_t bytes);
  Reg load(Reg pointer, DType dtype, int lanes = 1);
  Reg load_pointer(Reg pointer);
  /// Entry `position` of a table of unsigned numbers that have `bytes_each`.
  Reg load_index(Reg table, Reg position, std::size_t bytes_each);
  void store(Reg pointer, Reg value);
  void prefetch(Reg pointer);

  void loop(Reg begin, Reg end, std::int64_t step, FunctionRef<void(Reg index)> body);
  void when(Reg condition, FunctionRef<void()> body);
  void unless(Reg condition, FunctionRef<void()> body);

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
