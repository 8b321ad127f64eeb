#pragma once

// Recording with Values, for the builder and for the passes that write programs.

#include "ir/recorder.hpp"
#include "tiga/value.hpp"

namespace tiga::ir {

/// The ids of `values`, all of which must belong to `recorder`.
ValueIds ids_of(const Recorder& recorder, const Values& values);
Values values_of(Recorder& recorder, const ValueIds& ids);

/// The recorder of the first of `values`.
Recorder& recorder_of(const Values& values);

Values record(Recorder& recorder, Op op, const Values& operands, SourceLine line);

/// Records an operation that has one result.
Value record(OpKind kind, const Values& operands, Attributes attributes, SourceLine line);

template <class T> std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TensorType type_of(Value value);
Relation relation_of(Value relation);

/// The dtype in which values of `dtype` are computed with, and their cotangents are summed.
constexpr DType computing_dtype(DType dtype) {
  return is_half(dtype) ? DType::float32 : dtype;
}

/// `value`, spread over `space` if it is one item and the space has a name.
Value with_rows(Value value, const std::string& space);

/// Records OpKind::reverse.
Values reverse_loop(Value count, const Values& initial, const Values& carried, const LoopBody& body,
                    const LoopBody& step_back);

/// The operand's value; a number becomes a constant of `dtype`.
Value materialize(Recorder& recorder, const Operand& operand, DType dtype);

} // namespace tiga::ir
