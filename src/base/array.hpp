#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>

#include "tiga/buffer.hpp"

namespace tiga {

/// A typed view of a host Buffer. Copies share the elements, as a span that owns them would.
template <class T> class Array {
  static_assert(std::is_trivially_copyable_v<T>);

public:
  Array() = default;

  /// Allocates uninitialised elements.
  explicit Array(std::int64_t size) : buffer_(Buffer::allocate(size * sizeof(T))) {}
  Array(std::int64_t size, T value) : Array(size) { std::fill(begin(), end(), value); }
  explicit Array(Buffer buffer) : buffer_(std::move(buffer)) {}

  static Array copy_of(std::span<const T> values) {
    return Array(Buffer::copy_of(values.data(), values.size_bytes()));
  }

  T* data() const { return reinterpret_cast<T*>(buffer_.data()); }
  std::int64_t size() const { return static_cast<std::int64_t>(buffer_.size() / sizeof(T)); }
  bool empty() const { return buffer_.size() == 0; }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  T& operator[](std::int64_t index) const { return data()[index]; }
  T& back() const { return data()[size() - 1]; }
  const Buffer& buffer() const { return buffer_; }

  Array slice(std::int64_t first, std::int64_t count) const {
    return Array(buffer_.slice(first * sizeof(T), count * sizeof(T)));
  }

private:
  Buffer buffer_;
};

/// Unsigned 64-bit numbers that take 32 bits each when all of them fit.
class IndexArray {
public:
  IndexArray() = default;

  /// Allocates uninitialised room for numbers up to `largest`.
  IndexArray(std::int64_t size, std::uint64_t largest)
      : width_(largest > std::numeric_limits<std::uint32_t>::max() ? 8 : 4),
        buffer_(Buffer::allocate(size * width_)) {}

  /// Views numbers of `width` bytes, 4 or 8.
  IndexArray(Buffer numbers, std::size_t width) : width_(width), buffer_(std::move(numbers)) {}

  template <class T>
  explicit IndexArray(const Array<T>& numbers) : width_(sizeof(T)), buffer_(numbers.buffer()) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  }

  /// Calls `function` with a span of the stored type. Loops over many numbers belong in there.
  template <class Function> decltype(auto) visit(Function function) const {
    return wide() ? function(as<std::uint64_t>()) : function(as<std::uint32_t>());
  }

  std::uint64_t operator[](std::int64_t index) const {
    return wide() ? as<std::uint64_t>()[index] : as<std::uint32_t>()[index];
  }

  void set(std::int64_t index, std::uint64_t value) const {
    if (wide()) {
      as<std::uint64_t>()[index] = value;
    } else {
      as<std::uint32_t>()[index] = static_cast<std::uint32_t>(value);
    }
  }

  /// The same numbers in 64 bits each.
  Array<std::uint64_t> widened() const {
    Array<std::uint64_t> numbers =
        wide() ? Array<std::uint64_t>(buffer_) : Array<std::uint64_t>(size());
    if (!wide()) {
      std::ranges::copy(as<std::uint32_t>(), numbers.begin());
    }
    return numbers;
  }

  IndexArray slice(std::int64_t first, std::int64_t count) const {
    return {buffer_.slice(first * width_, count * width_), width_};
  }

  std::int64_t size() const { return static_cast<std::int64_t>(buffer_.size() / width_); }
  bool empty() const { return buffer_.size() == 0; }
  bool wide() const { return width_ == 8; }
  std::size_t width() const { return width_; }
  const Buffer& buffer() const { return buffer_; }

private:
  template <class T> std::span<T> as() const {
    return {reinterpret_cast<T*>(buffer_.data()), buffer_.size() / sizeof(T)};
  }

  std::size_t width_ = 4;
  Buffer buffer_;
};

} // namespace tiga
