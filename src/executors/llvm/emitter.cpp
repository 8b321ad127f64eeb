#include "executors/llvm/emitter.hpp"

#include <array>
#include <memory>

#include "base/fail.hpp"

namespace tiga::executors::llvm {
namespace {

using ir::ScalarOp;
using kernels::Code;
using kernels::Instruction;
using kernels::RegType;
using Value = LLVMValueRef;
using Type = LLVMTypeRef;

class Emitter {
public:
  Emitter(const kernels::LoopFunction& function, LLVMModuleRef module, int vector_bytes)
      : code_(function.code), module_(module), context_(LLVMGetModuleContext(module)),
        owner_(LLVMCreateBuilderInContext(context_), LLVMDisposeBuilder), builder_(owner_.get()),
        vector_bytes_(vector_bytes), pointer_(LLVMPointerTypeInContext(context_, 0)) {}

  Value run() {
    std::array parameters{pointer_, pointer_, pointer_};
    function_ =
        LLVMAddFunction(module_, "kernel",
                        LLVMFunctionType(LLVMVoidTypeInContext(context_), parameters.data(), 3, 0));
    add_attribute(function_, "nounwind");
    LLVMPositionBuilderAtEnd(builder_, new_block());
    // Locals come first: only there does LLVM turn them into registers.
    values_.resize(code_.size());
    for (const bool locals : {true, false}) {
      for (std::size_t reg = 0; reg < code_.size(); ++reg) {
        if ((code_[reg].code == Code::local) == locals) {
          values_[reg] = spell(code_[reg]);
        }
      }
    }
    LLVMBuildRetVoid(builder_);
    return function_;
  }

private:
  /// A loop or a conditional that is not closed yet.
  struct OpenBlock {
    LLVMBasicBlockRef exit;
    Value counter = nullptr;
    std::int64_t step = 0;
  };

  LLVMBasicBlockRef new_block() { return LLVMAppendBasicBlockInContext(context_, function_, ""); }

  void add_attribute(Value function, std::string_view name) {
    const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(context_, kind, 0));
  }

  Type integers(std::size_t bits) { return LLVMIntTypeInContext(context_, bits); }
  Value int32(int value) { return LLVMConstInt(integers(32), value, 1); }
  Value int64(std::int64_t value) { return LLVMConstInt(integers(64), value, 1); }

  static Type lanes_of(Type element, int lanes) {
    return lanes == 1 ? element : LLVMVectorType(element, lanes);
  }

  Type type_of(const RegType& type) {
    if (type.is_pointer) {
      return pointer_;
    }
    if (is_floating(type.dtype) && !is_half(type.dtype)) {
      return lanes_of(type.dtype == DType::float32 ? LLVMFloatTypeInContext(context_)
                                                   : LLVMDoubleTypeInContext(context_),
                      type.lanes);
    }
    return lanes_of(integers(type.dtype == DType::boolean ? 1 : 8 * size_of(type.dtype)),
                    type.lanes);
  }

  /// A boolean is a bit in a register and a byte in memory.
  Type stored_type(const RegType& type) {
    return type.dtype == DType::boolean ? lanes_of(integers(8), type.lanes) : type_of(type);
  }

  Value call_intrinsic(std::string_view name, std::vector<Type> overloads,
                       std::vector<Value> arguments) {
    const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
    Value callee = LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
    return LLVMBuildCall2(builder_, LLVMGlobalGetValueType(callee), callee, arguments.data(),
                          arguments.size(), "");
  }

  /// The vector whose lane `i` is lane `pick(i)` of `value`, which may be a scalar.
  Value shuffle(Value value, int lanes, FunctionRef<int(int)> pick) {
    if (LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMVectorTypeKind) {
      value = LLVMBuildInsertElement(builder_, LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), 1)),
                                     value, int32(0), "");
    }
    if (lanes == 1) {
      return LLVMBuildExtractElement(builder_, value, int32(pick(0)), "");
    }
    std::vector<Value> mask(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      mask[lane] = int32(pick(lane));
    }
    return LLVMBuildShuffleVector(builder_, value, LLVMGetPoison(LLVMTypeOf(value)),
                                  LLVMConstVector(mask.data(), lanes), "");
  }

  Value assemble(const RegType& type, const std::vector<Value>& lanes) {
    if (type.lanes == 1) {
      return lanes[0];
    }
    Value vector = LLVMGetPoison(type_of(type));
    for (int lane = 0; lane < type.lanes; ++lane) {
      vector = LLVMBuildInsertElement(builder_, vector, lanes[lane], int32(lane), "");
    }
    return vector;
  }

  Value call_sleef(std::string_view name, const RegType& type, const std::vector<Value>& operands) {
    const int width = vector_bytes_ / static_cast<int>(size_of(type.dtype));
    const std::string symbol =
        fmt::format("Sleef_{}{}{}_u10", name, type.dtype == DType::float32 ? 'f' : 'd', width);
    std::vector<Type> parameters(operands.size(), type_of({type.dtype, width}));
    Type signature = LLVMFunctionType(parameters[0], parameters.data(), parameters.size(), 0);
    Value callee = LLVMGetNamedFunction(module_, symbol.c_str());
    if (callee == nullptr) {
      callee = LLVMAddFunction(module_, symbol.c_str(), signature);
      for (const std::string_view attribute : {"memory", "nounwind", "willreturn"}) {
        add_attribute(callee, attribute); // with the value 0, "memory" means that it touches none
      }
    }
    std::vector<Value> lanes;
    for (int first = 0; first < type.lanes; first += width) {
      std::vector<Value> arguments;
      arguments.reserve(operands.size());
      for (Value operand : operands) {
        arguments.push_back(shuffle(
            operand, width, [&](int lane) { return std::min(first + lane, type.lanes - 1); }));
      }
      Value result =
          LLVMBuildCall2(builder_, signature, callee, arguments.data(), arguments.size(), "");
      for (int lane = 0; lane < std::min(width, type.lanes - first); ++lane) {
        lanes.push_back(LLVMBuildExtractElement(builder_, result, int32(lane), ""));
      }
    }
    return assemble(type, lanes);
  }

  Value select(Value condition, Value if_true, Value if_false) {
    return LLVMBuildSelect(builder_, condition, if_true, if_false, "");
  }

  /// Processors trap on a divisor of 0, and on the lowest integer over -1.
  Value divide_integers(Value left, Value right) {
    Value zero = LLVMConstNull(LLVMTypeOf(right));
    Value minus_one = LLVMConstAllOnes(LLVMTypeOf(right));
    Value by_zero = LLVMBuildICmp(builder_, LLVMIntEQ, right, zero, "");
    Value by_minus_one = LLVMBuildICmp(builder_, LLVMIntEQ, right, minus_one, "");
    Value safe =
        select(LLVMBuildOr(builder_, by_zero, by_minus_one, ""), LLVMConstNeg(minus_one), right);
    Value quotient = LLVMBuildSDiv(builder_, left, safe, "");
    return select(by_zero, zero, select(by_minus_one, LLVMBuildNeg(builder_, left, ""), quotient));
  }

  /// `type` is that of the last operand.
  Value scalar(ScalarOp op, const RegType& type, const std::vector<Value>& operands) {
    Value left = operands.front();
    Value right = operands.back();
    const bool floating = is_floating(type.dtype);
    const auto arithmetic = [&](LLVMOpcode on_reals, LLVMOpcode on_integers) {
      return LLVMBuildBinOp(builder_, floating ? on_reals : on_integers, left, right, "");
    };
    const auto compare = [&](LLVMRealPredicate on_reals, LLVMIntPredicate on_integers) {
      return floating ? LLVMBuildFCmp(builder_, on_reals, left, right, "")
                      : LLVMBuildICmp(builder_, on_integers, left, right, "");
    };
    const auto extreme = [&](Value left_wins) {
      Value winner = select(left_wins, left, right);
      return floating ? select(LLVMBuildFCmp(builder_, LLVMRealUNO, left, left, ""), left, winner)
                      : winner;
    };
    switch (op) {
    case ScalarOp::add:
      return arithmetic(LLVMFAdd, LLVMAdd);
    case ScalarOp::subtract:
      return arithmetic(LLVMFSub, LLVMSub);
    case ScalarOp::multiply:
      return arithmetic(LLVMFMul, LLVMMul);
    case ScalarOp::divide:
      return floating ? LLVMBuildFDiv(builder_, left, right, "") : divide_integers(left, right);
    case ScalarOp::negate:
      return floating ? LLVMBuildFNeg(builder_, left, "") : LLVMBuildNeg(builder_, left, "");
    case ScalarOp::abs:
      return floating
                 ? call_intrinsic("llvm.fabs", {type_of(type)}, {left})
                 : call_intrinsic("llvm.abs", {type_of(type)}, {left, LLVMConstNull(integers(1))});
    case ScalarOp::minimum:
      return extreme(compare(LLVMRealOLT, LLVMIntSLT));
    case ScalarOp::maximum:
      return extreme(compare(LLVMRealOGT, LLVMIntSGT));
    case ScalarOp::sqrt:
      return call_intrinsic("llvm.sqrt", {type_of(type)}, {left});
    case ScalarOp::floor:
      return call_intrinsic("llvm.floor", {type_of(type)}, {left});
    case ScalarOp::round:
      return call_intrinsic("llvm.roundeven", {type_of(type)}, {left});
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
      return call_sleef(ir::short_name_of(op), type, operands);
    case ScalarOp::chain: {
      Value zero = LLVMConstNull(type_of(type));
      return select(LLVMBuildFCmp(builder_, LLVMRealUNE, left, zero, ""),
                    LLVMBuildFMul(builder_, left, right, ""), zero);
    }
    case ScalarOp::stop_gradient:
    case ScalarOp::checkpoint:
      return left;
    case ScalarOp::less:
      return compare(LLVMRealOLT, LLVMIntSLT);
    case ScalarOp::less_equal:
      return compare(LLVMRealOLE, LLVMIntSLE);
    case ScalarOp::equal:
      return compare(LLVMRealOEQ, LLVMIntEQ);
    case ScalarOp::logical_and:
      return LLVMBuildAnd(builder_, left, right, "");
    case ScalarOp::logical_or:
      return LLVMBuildOr(builder_, left, right, "");
    case ScalarOp::logical_not:
      return LLVMBuildNot(builder_, left, "");
    case ScalarOp::where:
      break;
    }
    return select(left, operands[1], right);
  }

  /// A half is kept as its bits. bfloat16 is the upper half of a float32.
  Value cast_half(Value value, const RegType& from, const RegType& to) {
    Type half = lanes_of(LLVMHalfTypeInContext(context_), to.lanes);
    Type words = type_of({DType::int32, to.lanes});
    const auto bits_as = [&](Value bits, Type type) {
      return LLVMBuildBitCast(builder_, bits, type, "");
    };
    const auto word = [&](int number) {
      return shuffle(int32(number), to.lanes, [](int) { return 0; });
    };
    if (from.dtype == DType::float16) {
      return LLVMBuildFPExt(builder_, bits_as(value, half), type_of(to), "");
    }
    if (to.dtype == DType::float16) {
      return bits_as(LLVMBuildFPTrunc(builder_, value, half, ""), type_of(to));
    }
    if (from.dtype == DType::bfloat16) {
      return bits_as(
          LLVMBuildShl(builder_, LLVMBuildZExt(builder_, value, words, ""), word(16), ""),
          type_of(to));
    }
    const auto upper = [&](Value bits) { return LLVMBuildLShr(builder_, bits, word(16), ""); };
    Value bits = bits_as(value, words);
    Value to_even =
        LLVMBuildAdd(builder_, word(0x7FFF), LLVMBuildAnd(builder_, upper(bits), word(1), ""), "");
    Value rounded = select(LLVMBuildFCmp(builder_, LLVMRealUNO, value, value, ""), word(0x7FC0),
                           upper(LLVMBuildAdd(builder_, bits, to_even, "")));
    return LLVMBuildTrunc(builder_, rounded, type_of(to), "");
  }

  Value cast(Value value, const RegType& from, const RegType& to) {
    if (is_half(from.dtype) || is_half(to.dtype)) {
      return cast_half(value, from, to);
    }
    Value zero = LLVMConstNull(type_of(from));
    if (to.dtype == DType::boolean) {
      return is_floating(from.dtype) ? LLVMBuildFCmp(builder_, LLVMRealUNE, value, zero, "")
                                     : LLVMBuildICmp(builder_, LLVMIntNE, value, zero, "");
    }
    if (is_floating(from.dtype) && !is_floating(to.dtype)) {
      return call_intrinsic("llvm.fptosi.sat", {type_of(to), type_of(from)}, {value});
    }
    const LLVMOpcode opcode =
        LLVMGetCastOpcode(value, from.dtype != DType::boolean, type_of(to), 1);
    return LLVMBuildCast(builder_, opcode, value, type_of(to), "");
  }

  /// Nothing is assumed of an address but that it is readable.
  static Value unaligned(Value access) {
    LLVMSetAlignment(access, 1);
    return access;
  }

  Value open_loop(Value begin, Value end, std::int64_t step) {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder_);
    LLVMBasicBlockRef header = new_block();
    LLVMBuildBr(builder_, header);
    LLVMPositionBuilderAtEnd(builder_, header);
    Value counter = LLVMBuildPhi(builder_, integers(64), "");
    LLVMAddIncoming(counter, &begin, &before, 1);
    open_conditional(LLVMBuildICmp(builder_, LLVMIntSLT, counter, end, ""));
    open_.back().counter = counter;
    open_.back().step = step;
    return counter;
  }

  void open_conditional(Value condition) {
    LLVMBasicBlockRef body = new_block();
    open_.push_back({new_block()});
    LLVMBuildCondBr(builder_, condition, body, open_.back().exit);
    LLVMPositionBuilderAtEnd(builder_, body);
  }

  void close_block() {
    const OpenBlock block = open_.back();
    open_.pop_back();
    if (block.counter != nullptr) {
      Value next = LLVMBuildNSWAdd(builder_, block.counter, int64(block.step), "");
      LLVMBasicBlockRef latch = LLVMGetInsertBlock(builder_);
      LLVMAddIncoming(block.counter, &next, &latch, 1);
    }
    LLVMBuildBr(builder_,
                block.counter != nullptr ? LLVMGetInstructionParent(block.counter) : block.exit);
    LLVMPositionBuilderAtEnd(builder_, block.exit);
  }

  Value spell(const Instruction& instruction) {
    const RegType& type = instruction.type;
    const std::int64_t integer = instruction.integer;
    std::vector<Value> operands;
    operands.reserve(instruction.operands.size());
    for (const kernels::Reg reg : instruction.operands) {
      operands.push_back(values_[reg]);
    }
    switch (instruction.code) {
    case Code::parameter:
      return LLVMGetParam(function_, integer);
    case Code::constant:
      return is_floating(type.dtype) ? LLVMConstReal(type_of(type), instruction.real)
                                     : LLVMConstInt(type_of(type), integer, integer < 0);
    case Code::scalar:
      return scalar(instruction.op, code_[instruction.operands.back()].type, operands);
    case Code::fused:
      return call_intrinsic("llvm.fmuladd", {type_of(type)}, operands);
    case Code::cast:
      return cast(operands[0], code_[instruction.operands[0]].type, type);
    case Code::splat:
      return shuffle(operands[0], type.lanes, [](int) { return 0; });
    case Code::extract:
      return shuffle(operands[0], type.lanes,
                     [&](int lane) { return static_cast<int>(integer) + lane; });
    case Code::assemble:
      return assemble(type, operands);
    case Code::local: {
      Value memory = LLVMBuildAlloca(builder_, LLVMArrayType2(integers(8), integer), "");
      LLVMSetAlignment(memory, 64);
      return memory;
    }
    case Code::advance:
      return LLVMBuildGEP2(builder_, LLVMArrayType2(integers(8), integer), operands[0],
                           &operands[1], 1, "");
    case Code::load: {
      Value loaded = unaligned(LLVMBuildLoad2(builder_, stored_type(type), operands[0], ""));
      return LLVMBuildTruncOrBitCast(builder_, loaded, type_of(type), "");
    }
    case Code::load_index: {
      Value loaded = unaligned(LLVMBuildLoad2(builder_, integers(8 * integer), operands[0], ""));
      return LLVMBuildZExtOrBitCast(builder_, loaded, integers(64), "");
    }
    case Code::store: {
      Value stored = LLVMBuildZExtOrBitCast(builder_, operands[1], stored_type(type), "");
      return unaligned(LLVMBuildStore(builder_, stored, operands[0]));
    }
    case Code::prefetch: // for reading, into all levels, of data
      return call_intrinsic("llvm.prefetch", {pointer_},
                            {operands[0], int32(0), int32(3), int32(1)});
    case Code::loop:
      return open_loop(operands[0], operands[1], integer);
    case Code::when:
      open_conditional(operands[0]);
      break;
    case Code::leave: {
      LLVMBasicBlockRef rest = new_block();
      LLVMBuildCondBr(builder_, operands[0], open_.back().exit, rest);
      LLVMPositionBuilderAtEnd(builder_, rest);
      break;
    }
    case Code::end:
      close_block();
      break;
    case Code::shared:
    case Code::thread:
    case Code::shift:
    case Code::shuffle:
    case Code::barrier:
    case Code::sweep:
      broken_invariant("only a GPU's kernels have teams");
    }
    return nullptr;
  }

  const std::vector<Instruction>& code_;
  LLVMModuleRef module_;
  LLVMContextRef context_;
  std::unique_ptr<LLVMOpaqueBuilder, void (*)(LLVMBuilderRef)> owner_;
  LLVMBuilderRef builder_;
  int vector_bytes_;
  Type pointer_;
  Value function_ = nullptr;
  std::vector<Value> values_;
  std::vector<OpenBlock> open_;
};

} // namespace

LLVMValueRef emit(const kernels::LoopFunction& function, LLVMModuleRef module, int vector_bytes) {
  return Emitter(function, module, vector_bytes).run();
}

} // namespace tiga::executors::llvm
