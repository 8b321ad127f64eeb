#pragma once

// The part of the CUDA driver's interface that Tiga calls. It is declared here so that a build
// needs nothing of NVIDIA's; tests/cuda/interface_test.cpp holds it against cuda.h.

#include <array>
#include <cstdint>

#include "device/libraries.hpp"
#include "tiga/device.hpp"

namespace tiga::device {

using Handle = void*;

struct Driver {
  enum class Status : std::uint32_t { // NOLINT(performance-enum-size)
    success = 0,
    out_of_memory = 2,
    not_ready = 600,
  };

  static constexpr int warp_size_attribute = 10;
  static constexpr int major_attribute = 75;
  static constexpr int minor_attribute = 76;
  static constexpr int shared_bytes_attribute = 97;
  static constexpr int dynamic_shared_attribute = 8; ///< Of a function.
  static constexpr int release_threshold_attribute = 4;
  static constexpr unsigned non_blocking_stream = 1;
  static constexpr unsigned untimed_event = 2;
  static constexpr int relaxed_capture = 2;

  struct PoolProperties {
    int pinned_allocations = 1;
    int shareable_handles = 0;
    int location_is_device = 1;
    int location = 0;
    std::array<std::uint64_t, 9> unused{};
  };

  template <class... Args> using Call = Status (*)(Args...);

  Library from;
  // clang-format off
  Call<unsigned> init = from["cuInit"];
  Call<int*> version = from["cuDriverGetVersion"];
  Call<Status, const char**> describe = from["cuGetErrorString"];
  Call<int*> count_devices = from["cuDeviceGetCount"];
  Call<int*, int> get_device = from["cuDeviceGet"];
  Call<char*, int, int> get_name = from["cuDeviceGetName"];
  Call<int*, int, int> get_attribute = from["cuDeviceGetAttribute"];
  Call<Handle*, int> retain_context = from["cuDevicePrimaryCtxRetain"];
  Call<Handle> push_context = from["cuCtxPushCurrent_v2"];
  Call<Handle*> pop_context = from["cuCtxPopCurrent_v2"];
  Call<int*, int*> get_priorities = from["cuCtxGetStreamPriorityRange"];

  Call<std::size_t*, std::size_t*> get_memory = from["cuMemGetInfo_v2"];
  Call<Handle*, const PoolProperties*> create_pool = from["cuMemPoolCreate"];
  Call<Handle, int, void*> set_pool_attribute = from["cuMemPoolSetAttribute"];
  Call<std::byte**, std::size_t, Handle, Handle> allocate = from["cuMemAllocFromPoolAsync"];
  Call<std::byte*, Handle> free = from["cuMemFreeAsync"];
  Call<std::byte**, std::size_t, unsigned> allocate_pinned = from["cuMemHostAlloc"];
  Call<std::byte*> free_pinned = from["cuMemFreeHost"];
  Call<std::byte*, const std::byte*, std::size_t, Handle> upload = from["cuMemcpyHtoDAsync_v2"];
  Call<std::byte*, const std::byte*, std::size_t, Handle> download = from["cuMemcpyDtoHAsync_v2"];
  Call<std::byte*, const std::byte*, std::size_t, Handle> copy = from["cuMemcpyDtoDAsync_v2"];
  Call<std::byte*, unsigned char, std::size_t, Handle> set_bytes = from["cuMemsetD8Async"];
  Call<std::byte*, unsigned, std::size_t, Handle> set_words = from["cuMemsetD32Async"];

  Call<Handle*, unsigned, int> create_stream = from["cuStreamCreateWithPriority"];
  Call<Handle> destroy_stream = from["cuStreamDestroy_v2"];
  Call<Handle> finish_stream = from["cuStreamSynchronize"];
  Call<Handle, Handle, unsigned> wait_for_event = from["cuStreamWaitEvent"];
  Call<Handle*, unsigned> create_event = from["cuEventCreate"];
  Call<Handle> destroy_event = from["cuEventDestroy_v2"];
  Call<Handle, Handle> record_event = from["cuEventRecord"];
  Call<Handle> query_event = from["cuEventQuery"];

  Call<Handle, int> begin_capture = from["cuStreamBeginCapture_v2"];
  Call<Handle, Handle*> end_capture = from["cuStreamEndCapture"];
  Call<Handle, int*> is_capturing = from["cuStreamIsCapturing"];
  Call<Handle*, Handle, std::uint64_t> instantiate = from["cuGraphInstantiateWithFlags"];
  Call<Handle, Handle> launch_graph = from["cuGraphLaunch"];
  Call<Handle> destroy_graph = from["cuGraphDestroy"];
  Call<Handle> destroy_instance = from["cuGraphExecDestroy"];

  Call<Handle*, const void*> load_module = from["cuModuleLoadData"];
  Call<Handle*, Handle, const char*> get_function = from["cuModuleGetFunction"];
  Call<Handle, int, int> set_function_attribute = from["cuFuncSetAttribute"];
  Call<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**> launch = from["cuLaunchKernel"];
  // clang-format on
};

/// Loads and starts the driver, or the one at $TIGA_CUDA_DRIVER. It throws if there is no GPU.
const Driver& driver();

/// Throws "cannot ACTION: REASON" unless `status` is success.
void check(Driver::Status status, std::string_view action);

int gpu_count();

/// The newest CUDA that the driver runs, as 1000 * major + 10 * minor.
int driver_version();

struct Gpu {
  std::string name;
  int major = 0;
  int minor = 0;
  int warp_size = 0;
  int shared_bytes = 0;     ///< The most that a block can ask for.
  Handle context = nullptr; ///< The primary one, which Torch uses too.
};

/// Any thread may ask. It throws if there is no such GPU.
const Gpu& gpu(Device device);

} // namespace tiga::device
