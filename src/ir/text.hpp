#pragma once

// The text form of a program, which is MLIR's generic syntax.

#include "ir/ir.hpp"

namespace tiga::ir {

inline constexpr std::int64_t text_version = 1;

enum class Locations : std::uint8_t { shown, hidden };

std::string print(const Program& program, Locations locations = Locations::shown);

/// The reducer of an apply that reads no parameter, as a `gf.reducer` with four regions.
std::string print_reducer(const Program& program, const Op& apply, const std::string& name);

/// Checks the syntax only, and names the line of an error. The result still needs verify().
Program parse(std::string_view text);

/// MLIR's name for a dtype.
std::string_view element_type_name(DType dtype);

} // namespace tiga::ir
