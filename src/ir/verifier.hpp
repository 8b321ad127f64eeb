#pragma once

#include "ir/ir.hpp"

namespace tiga::ir {

/// Throws an input error unless every value is defined once and before its use, every operation
/// stands where it may, and every type follows from the type rules.
void verify(const Program& program);

} // namespace tiga::ir
