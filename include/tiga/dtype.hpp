#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tiga {

/// float16 and bfloat16 only store values: a program casts them to compute.
enum class DType : std::uint8_t { boolean, int32, int64, float32, float64, float16, bfloat16 };

/// An element of float16 or bfloat16. It rounds to the nearest value, and to even on a tie.
template <DType Kind> class Half {
public:
  Half() = default;
  explicit Half(float value);
  operator float() const;

private:
  std::uint16_t bits_ = 0;
};

using Float16 = Half<DType::float16>;
using BFloat16 = Half<DType::bfloat16>;

/// Extents, outermost first. A scalar has none.
using Shape = std::vector<std::int64_t>;

/// How values are folded along an axis, over rows or across ranks. NaN propagates in all three.
enum class Fold : std::uint8_t { sum, min, max };

std::string_view name_of(DType dtype);
std::string_view name_of(Fold fold);
std::optional<DType> dtype_named(std::string_view name);
std::optional<Fold> fold_named(std::string_view name);
std::size_t size_of(DType dtype);
std::int64_t element_count(const Shape& shape);

constexpr bool is_half(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16;
}

constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 || is_half(dtype);
}

template <class T> constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::int32;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::int64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bfloat16;
  } else {
    static_assert(std::is_same_v<T, double>, "Tiga has no dtype for this C++ type");
    return DType::float64;
  }
}

/// Calls `function.template operator()<T>()` with the C++ type of `dtype`.
template <class Function> decltype(auto) with_type(DType dtype, Function function) {
  switch (dtype) {
  case DType::boolean:
    return function.template operator()<bool>();
  case DType::int32:
    return function.template operator()<std::int32_t>();
  case DType::int64:
    return function.template operator()<std::int64_t>();
  case DType::float32:
    return function.template operator()<float>();
  case DType::float16:
    return function.template operator()<Float16>();
  case DType::bfloat16:
    return function.template operator()<BFloat16>();
  case DType::float64:
    break;
  }
  return function.template operator()<double>();
}

} // namespace tiga
