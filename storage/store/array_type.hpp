#pragma once

// How stores and snapshots describe an array in JSON. What they read is not trusted.

#include <nlohmann/json.hpp>

#include "tiga/tensor.hpp"

namespace tiga::storage {

using Json = nlohmann::json;

/// A complex array has a last axis of two parts, which its description leaves out.
struct ArrayType {
  DType dtype = DType::float64;
  Shape shape;
  bool is_complex = false;

  std::size_t bytes() const { return element_count(shape) * size_of(dtype); }

  /// The stored `elements`, with any byte of a boolean array made 0 or 1.
  Tensor view(const Buffer& elements) const;
};

/// An object that is nested at most 32 deep.
Json parse_object(std::string_view text);

/// These throw an input error that names the key.
std::int64_t count_in(const Json& object, const std::string& key);
std::string text_in(const Json& object, const std::string& key);

/// From the keys `dtype` and `shape`. It has fewer than 2^60 bytes.
ArrayType type_in(const Json& object);
std::string dtype_name(const ArrayType& type);
Shape stored_shape(const ArrayType& type);

std::string hexadecimal(std::uint64_t checksum);

} // namespace tiga::storage
