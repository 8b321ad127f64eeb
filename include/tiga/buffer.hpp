#pragma once

#include <cstddef>
#include <memory>

#include "tiga/device.hpp"

namespace tiga {

/// A counted reference to bytes on a device. Copies and slices share the bytes and keep them alive.
class Buffer {
public:
  Buffer() = default;

  /// Adopts memory that `data` keeps alive.
  Buffer(std::shared_ptr<std::byte> data, std::size_t size, Device device = {})
      : data_(std::move(data)), size_(size), device_(device) {}

  /// Uninitialised host memory, aligned to a cache line and on huge pages when it is large.
  static Buffer allocate(std::size_t size);

  static Buffer copy_of(const void* bytes, std::size_t size);

  /// The buffer itself if it is on `device`, and otherwise a copy there.
  Buffer to(Device device) const;

  Buffer slice(std::size_t offset, std::size_t size) const;

  std::byte* data() const { return data_.get(); }
  const std::shared_ptr<std::byte>& shared() const { return data_; }
  std::size_t size() const { return size_; }
  Device device() const { return device_; }

private:
  std::shared_ptr<std::byte> data_;
  std::size_t size_ = 0;
  Device device_;
};

} // namespace tiga
