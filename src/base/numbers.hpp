#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <type_traits>

namespace tiga {

template <class T> constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T> constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

/// The number that the whole of `text` spells, if it fits `T`.
template <class T> std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  if (status != std::errc() || end != text.end()) {
    return std::nullopt;
  }
  return value;
}

} // namespace tiga
