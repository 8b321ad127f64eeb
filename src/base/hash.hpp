#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tiga {

/// A bijection of 64-bit numbers in which every bit affects every other (SplitMix64's finaliser).
/// Applied to a counter it is a random generator that needs no state.
constexpr std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t counter) {
  return mix(seed + ((counter + 1) * 0x9e3779b97f4a7c15));
}

std::uint64_t hash_of(std::string_view bytes, std::uint64_t seed = 0);

/// A 128-bit hash in hexadecimal, long enough to stand for the content.
std::string content_name(std::string_view bytes);

} // namespace tiga
