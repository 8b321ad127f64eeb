#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace tiga {

/// What is on `disk` is a store's field, or a result that exceeds the memory budget. It has no
/// address: programs page it, and `to({})` reads it.
enum class DeviceType : std::uint8_t { cpu, cuda, disk };

struct Device {
  DeviceType type = DeviceType::cpu;
  int ordinal = 0;

  static Device cuda(int ordinal = 0) { return {DeviceType::cuda, ordinal}; }
  static Device disk() { return {DeviceType::disk}; }
  bool is_disk() const { return type == DeviceType::disk; }
  bool is_gpu() const { return type == DeviceType::cuda; }
  auto operator<=>(const Device&) const = default;
};

/// "cpu:0", "cuda:N" or "disk".
std::string name_of(Device device);

/// While it lives, this thread's work on a GPU goes to a stream of the caller's, and not to CUDA's
/// default one. On each GPU, Tiga's work runs in the order of the calls, whatever their streams.
class StreamScope {
public:
  /// Gives memory that the stream can use at once, aligned to 16 bytes. It is let go of as soon as
  /// its last use is queued on that stream, which must exist until then.
  using Allocator = std::function<std::shared_ptr<std::byte>(std::size_t size)>;

  /// `stream` is a CUstream or cudaStream_t of the primary context of `device`.
  StreamScope(Device device, void* stream, Allocator allocator = {});
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

  /// The innermost one of this thread for `device`, or null.
  static const StreamScope* current(Device device);

  void* stream() const { return stream_; }
  const Allocator& allocator() const { return allocator_; }

private:
  Device device_;
  void* stream_;
  Allocator allocator_;
  const StreamScope* outer_;
};

} // namespace tiga
