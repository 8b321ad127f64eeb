#pragma once

// A stand-in for a GPU, behind NVIDIA's own interfaces: one library takes the place of the driver,
// NVRTC and NCCL. docs/testing.md says what it can show and what it cannot.
//
// It is as unhelpful as CUDA's rules allow. Work runs as late as possible, the host cannot touch
// device memory, and a lane runs on alone until it must meet others. What breaks a rule ends the
// process with a message.

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace tiga::stand_in {

void require(bool holds, const char* rule);

/// Held in every call of the driver and of NCCL.
std::unique_lock<std::recursive_mutex> enter();

/// $TIGA_STAND_IN_FOLDER, for sources, messages and the log of kernels.
std::filesystem::path folder();
std::filesystem::path new_path(const char* kind);

/// Returns false while it waits for something else.
using Work = std::function<bool()>;

struct Stream {
  int device = 0;
  std::deque<Work> queue = {};
  std::uint64_t done = 0;
  std::optional<std::vector<Work>> captured = {};

  std::uint64_t end() const { return done + queue.size(); }
  void add(Work work);

  /// Runs the work before `position`, and says whether all of it is done.
  bool advance(std::uint64_t position);
};

/// Of this thread's context, which must be the stream's. Null is the default stream.
Stream& stream_of(void* handle);

// Device memory.

inline constexpr std::size_t capacity = std::size_t{8} << 30;

/// Null if the device is full. It cannot be used before activate(), and then holds garbage.
std::byte* reserve(std::size_t size);
void activate(std::byte* memory, int device);
void release(std::byte* memory);
std::size_t bytes_in_use();
bool is_device_memory(const void* address);
void require_allocated(const void* address, std::size_t size, int device);

/// Device memory can be touched only while one of these lives.
class DeviceAccess {
public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

// Kernels.

struct Module;

/// `image` is what the stand-in for NVRTC gives as a cubin.
const Module* load_module(const void* image);
Work launch_of(const Module& module, unsigned blocks, unsigned threads, unsigned shared_bytes,
               void** parameters, int device);

} // namespace tiga::stand_in
