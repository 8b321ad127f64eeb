#include "tiga/dtype.hpp"

#include <array>

#include "base/fail.hpp"
#include "base/names.hpp"

namespace tiga {
namespace {

constexpr std::array<std::string_view, 5> dtype_names{"bool", "int32", "int64", "float32",
                                                      "float64"};
constexpr std::array<std::string_view, 3> fold_names{"sum", "min", "max"};

} // namespace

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
