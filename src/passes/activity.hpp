#pragma once

#include "ir/ir.hpp"

namespace tiga::passes {

/// By value: whether a gradient may flow from it to one of the inputs at the positions `wrt`.
std::vector<bool> active_values(const ir::Program& program, const std::vector<std::size_t>& wrt);

} // namespace tiga::passes
