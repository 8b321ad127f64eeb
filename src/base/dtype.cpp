#include "tiga/dtype.hpp"

#include <array>
#include <bit>
#include <cmath>

#include "base/fail.hpp"
#include "base/names.hpp"

namespace tiga {
namespace {

constexpr auto dtype_names = std::to_array<std::string_view>(
    {"bool", "int32", "int64", "float32", "float64", "float16", "bfloat16"});
constexpr std::array<std::string_view, 3> fold_names{"sum", "min", "max"};

} // namespace

template <DType Kind> Half<Kind>::Half(float value) {
  if constexpr (Kind == DType::float16) {
    bits_ = std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
  } else {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    bits_ = std::isnan(value) ? 0x7FC0 : (wide + 0x7FFF + ((wide >> 16) & 1)) >> 16;
  }
}

template <DType Kind> Half<Kind>::operator float() const {
  if constexpr (Kind == DType::float16) {
    return std::bit_cast<_Float16>(bits_);
  } else {
    return std::bit_cast<float>(std::uint32_t{bits_} << 16);
  }
}

template class Half<DType::float16>;
template class Half<DType::bfloat16>;

std::string_view name_of(DType dtype) {
  return dtype_names.at(static_cast<std::size_t>(dtype));
}

std::string_view name_of(Fold fold) {
  return fold_names.at(static_cast<std::size_t>(fold));
}

std::optional<DType> dtype_named(std::string_view name) {
  return enumerator_named<DType>(dtype_names, name);
}

std::optional<Fold> fold_named(std::string_view name) {
  return enumerator_named<Fold>(fold_names, name);
}

std::size_t size_of(DType dtype) {
  return with_type(dtype, []<class T> { return sizeof(T); });
}

std::int64_t element_count(const Shape& shape) {
  constexpr std::int64_t most = std::int64_t{1} << 59; // so that a size in bytes cannot overflow
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > most) {
      reject("a shape has the extent {}, which is negative or makes it too large", extent);
    }
  }
  return count;
}

} // namespace tiga
