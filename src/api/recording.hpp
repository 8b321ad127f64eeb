#pragma once

// What the files that implement the builder share.

#include "ir/recorder.hpp"
#include "tiga/value.hpp"

namespace tiga::api {

/// The ids of `values`, all of which must belong to `recorder`.
ir::ValueIds ids_of(const ir::Recorder& recorder, const Values& values);
Values values_of(ir::Recorder& recorder, const ir::ValueIds& ids);

/// The recorder of the first of `values`.
ir::Recorder& recorder_of(const Values& values);

Values record(ir::Recorder& recorder, ir::Op op, const Values& operands, SourceLine line);

/// Records an operation that has one result.
Value record(ir::OpKind kind, const Values& operands, ir::Attributes attributes, SourceLine line);

/// The operand's value; a number becomes a constant of `dtype`.
Value materialize(ir::Recorder& recorder, const Operand& operand, DType dtype);

} // namespace tiga::api
