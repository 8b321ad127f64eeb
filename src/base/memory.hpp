#pragma once

#include <cstdint>
#include <string_view>

namespace tiga {

/// A buffer of this size or more is a mapping of its own, and starts at a multiple of it.
inline constexpr std::size_t huge_page = std::size_t{2} << 20;

/// In bytes, with swap.
std::uint64_t machine_memory();

/// Throws an input error if `bytes`, which a rank needs for `what`, are more than the machine has.
/// It catches a size that was mistyped before the system has to kill something.
void check_memory(std::int64_t bytes, std::string_view what);

} // namespace tiga
