#include "storage/store/array_type.hpp"

#include "base/disk.hpp"
#include "base/fail.hpp"

namespace tiga::storage {
namespace {

bool is_count(const Json& value) {
  return value.is_number_unsigned() && value.get<std::uint64_t>() < std::uint64_t{1} << 60;
}

} // namespace

Tensor ArrayType::view(const Buffer& elements) const {
  return {dtype, shape,
          dtype == DType::boolean ? cast_view<bool, std::uint8_t>(elements) : elements};
}

Json parse_object(std::string_view text) {
  constexpr int deepest = 32;
  const auto limit_depth = [&](int depth, Json::parse_event_t, const Json&) {
    if (depth > deepest) {
      reject("its JSON is nested more than {} deep", deepest);
    }
    return true;
  };
  Json object = Json::parse(text, limit_depth, false);
  if (!object.is_object()) {
    reject("it has no valid JSON object");
  }
  return object;
}

std::int64_t count_in(const Json& object, const std::string& key) {
  if (!object.contains(key) || !is_count(object[key])) {
    reject("{} must be an integer from 0 to 2^60", key);
  }
  return object[key].get<std::int64_t>();
}

std::string text_in(const Json& object, const std::string& key) {
  if (!object.contains(key) || !object[key].is_string()) {
    reject("{} must be a string", key);
  }
  return object[key].get<std::string>();
}

ArrayType type_in(const Json& object) {
  const std::string name = text_in(object, "dtype");
  const bool is_complex = name == "complex64" || name == "complex128";
  const DType part = name == "complex64" ? DType::float32 : DType::float64;
  const std::optional<DType> dtype = is_complex ? part : dtype_named(name);
  if (!dtype) {
    reject("the dtype {} is unknown", excerpt(name));
  }
  const Json shape = object.value("shape", Json());
  if (!shape.is_array() || shape.size() > 64 ||
      !std::all_of(shape.begin(), shape.end(), is_count)) {
    reject("shape must be a list of at most 64 integers, none of them negative");
  }
  ArrayType type{*dtype, shape.get<Shape>(), is_complex};
  if (is_complex) {
    type.shape.push_back(2);
  }
  auto bytes = static_cast<double>(size_of(type.dtype));
  for (const std::int64_t extent : type.shape) {
    bytes *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  if (bytes >= 0x1p60) {
    reject("the shape {} is too large", shape.dump());
  }
  return type;
}

std::string dtype_name(const ArrayType& type) {
  return type.is_complex ? fmt::format("complex{}", 16 * size_of(type.dtype))
                         : std::string(name_of(type.dtype));
}

Shape stored_shape(const ArrayType& type) {
  return {type.shape.begin(), type.shape.end() - (type.is_complex ? 1 : 0)};
}

std::string hexadecimal(std::uint64_t checksum) {
  return fmt::format("{:016x}", checksum);
}

} // namespace tiga::storage
