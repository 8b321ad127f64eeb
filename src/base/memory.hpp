#pragma once

#include <cstdint>
#include <string_view>

namespace tiga {

/// A buffer of this size or more is a mapping of its own, and starts at a multiple of it.
inline constexpr std::size_t huge_page = std::size_t{2} << 20;

/// In bytes, with swap.
std::uint64_t machine_memory();

/// The share of the processor's third-level cache that so many threads can count on, or 0.
std::int64_t cache_bytes_for(int threads);

/// Throws an input error if `bytes`, which a rank needs for `what`, are more than the machine has.
/// It catches a size that was mistyped before the system has to kill something.
void check_memory(std::int64_t bytes, std::string_view what);

} // namespace tiga
