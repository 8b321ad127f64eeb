// The driver's calls, as cuda.h declares them, for two GPUs that say they are sm_90.

#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <thread>
#include <utility>

#include <cuda.h>

#include "base/host.hpp"
#include "base/numbers.hpp"
#include "tests/cuda/stand_in/machine.hpp"

using namespace tiga::stand_in;

namespace {

constexpr int most_shared_bytes = 99 << 10;
std::map<CUfunction, unsigned> granted_bytes;

struct Event {
  Stream* stream = nullptr;
  std::uint64_t position = 0;
  bool asked = false;

  bool advance() const { return stream == nullptr || stream->advance(position); }
};

using Graph = std::vector<Work>;

// Streams are never deleted, since events and other streams may still wait for their work.
auto& default_streams = *new std::array{Stream{0}, Stream{1}};
auto& pinned = *new std::map<const char*, std::size_t, std::greater<>>();
auto& counts = *new std::map<std::string, std::int64_t>();
thread_local std::array<Stream*, 16> contexts; // a context is its default stream
thread_local std::size_t context_depth = 0;

int current_device() {
  require(context_depth > 0, "the thread has a context");
  return contexts.at(context_depth - 1)->device;
}

std::byte* pointer(CUdeviceptr address) {
  return std::bit_cast<std::byte*>(address);
}

bool is_pinned(const void* address) {
  const auto found = pinned.lower_bound(static_cast<const char*>(address));
  return found != pinned.end() && address < found->first + found->second;
}

CUresult queue(CUstream stream, const std::function<void(int device)>& action) {
  const auto lock = enter();
  stream_of(stream).add([action, device = current_device()] {
    action(device);
    return true;
  });
  return CUDA_SUCCESS;
}

CUresult queue_copy(void* to, const void* from, std::size_t size, CUstream stream, bool to_device,
                    bool from_device, const std::shared_ptr<void>& kept = {}) {
  require((to_device || !is_device_memory(to)) && (from_device || !is_device_memory(from)),
          "a copy goes the way that its name says");
  return queue(stream, [to, from, size, to_device, from_device, kept](int device) {
    require_allocated(to_device ? to : from, size, device);
    require_allocated(from_device ? from : to, size, device);
    std::memcpy(to, from, size);
  });
}

template <class T>
CUresult queue_fill(CUdeviceptr to, T value, std::size_t count, CUstream stream) {
  require(to % sizeof(T) == 0, "a fill is aligned");
  return queue(stream, [=](int device) {
    require_allocated(pointer(to), count * sizeof(T), device);
    std::fill_n(reinterpret_cast<T*>(pointer(to)), count, value);
  });
}

template <class T> CUresult answer(T* place, std::type_identity_t<T> value) {
  *place = value;
  return CUDA_SUCCESS;
}

template <class T, class Handle> CUresult make(Handle* handle, T object) {
  return answer(handle, reinterpret_cast<Handle>(new T(std::move(object))));
}

template <class T> CUresult destroy(void* handle) {
  delete static_cast<T*>(handle);
  return CUDA_SUCCESS;
}

} // namespace

Stream& tiga::stand_in::stream_of(void* handle) {
  Stream& stream =
      handle == nullptr ? default_streams.at(current_device()) : *static_cast<Stream*>(handle);
  require(stream.device == current_device(), "a stream is used in its own context");
  return stream;
}

/// For tests: how many "waits" of the host, "launches", "graphs" and "allocations" there have been,
/// or how many "bytes" are allocated.
extern "C" std::int64_t tiga_stand_in_count(const char* name) {
  const auto lock = enter();
  counts["bytes"] = static_cast<std::int64_t>(bytes_in_use());
  return counts[name];
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned) {
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  return answer(
      version,
      tiga::parse_number<int>(tiga::variable("TIGA_STAND_IN_VERSION")).value_or(CUDA_VERSION));
}

CUresult cuGetErrorString(CUresult, const char** text) {
  return answer(text, "an error of the stand-in");
}

CUresult cuDeviceGetCount(int* count) {
  return answer(count, default_streams.size());
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return answer(device, ordinal);
}

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::strncpy(name, "stand-in", size);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const std::map<CUdevice_attribute, int> known{
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, most_shared_bytes},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0}};
  return answer(value, known.at(attribute));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return answer(context, reinterpret_cast<CUcontext>(&default_streams.at(device)));
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return answer(&contexts.at(context_depth++), reinterpret_cast<Stream*>(context));
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return answer(context, reinterpret_cast<CUcontext>(contexts.at(--context_depth)));
}

CUresult cuCtxGetStreamPriorityRange(int* lowest, int* highest) {
  current_device();
  *lowest = 0;
  return answer(highest, -5);
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const auto lock = enter();
  current_device();
  *free = capacity - bytes_in_use();
  return answer(total, capacity);
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  CUmemPoolProps expected{};
  expected.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  expected.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  expected.location.id = current_device();
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
  require(std::memcmp(properties, &expected, sizeof expected) == 0, "a pool is a plain one");
  return make(pool, current_device());
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute attribute, void*) {
  require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, "only a pool's threshold is set");
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
  const auto lock = enter();
  require(*reinterpret_cast<int*>(pool) == current_device(), "a pool serves its own GPU");
  require(!stream_of(stream).captured, "a graph allocates nothing");
  std::byte* memory = reserve(size);
  if (memory == nullptr) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  ++counts["allocations"];
  *address = std::bit_cast<CUdeviceptr>(memory);
  return queue(stream, [memory](int device) { activate(memory, device); });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return queue(stream, [address](int) { release(pointer(address)); });
}

CUresult cuMemHostAlloc(void** memory, size_t size, unsigned) {
  const auto lock = enter();
  current_device();
  *memory = std::malloc(size);
  pinned[static_cast<char*>(*memory)] = size;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* memory) {
  const auto lock = enter();
  require(pinned.erase(static_cast<char*>(memory)) == 1, "only pinned memory is unpinned");
  std::free(memory);
  return CUDA_SUCCESS;
}

/// Pageable memory is read at once, and pinned memory when the stream gets there.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  const auto lock = enter();
  if (is_pinned(from)) {
    return queue_copy(pointer(to), from, size, stream, true, false);
  }
  const auto copy = std::make_shared<std::string>(static_cast<const char*>(from), size);
  return queue_copy(pointer(to), copy->data(), size, stream, true, false, copy);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return queue_copy(to, pointer(from), size, stream, false, true);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return queue_copy(pointer(to), pointer(from), size, stream, true, true);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return queue_fill(to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return queue_fill(to, value, count, stream);
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  require(flags == CU_STREAM_NON_BLOCKING, "a stream runs beside the default one");
  return make(stream, Stream{current_device()});
}

CUresult cuStreamDestroy(CUstream stream) {
  const auto lock = enter();
  stream_of(stream).device = -1;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  auto lock = enter();
  Stream& stream = stream_of(handle);
  require(!stream.captured, "a graph does not wait for the GPU");
  ++counts["waits"];
  for (const std::uint64_t end = stream.end(); !stream.advance(end); lock.lock()) {
    lock.unlock();
    std::this_thread::yield();
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  const auto lock = enter();
  require(!stream_of(stream).captured, "a graph waits for no event from outside");
  stream_of(stream).add([point = *reinterpret_cast<Event*>(event)] { return point.advance(); });
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  current_device();
  require(flags == CU_EVENT_DISABLE_TIMING, "an event is not timed");
  return make(event, Event());
}

CUresult cuEventDestroy(CUevent event) {
  return destroy<Event>(event);
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  const auto lock = enter();
  Stream& stream = stream_of(handle);
  require(!stream.captured, "a graph records no event for use outside");
  return answer(reinterpret_cast<Event*>(event), {&stream, stream.end()});
}

CUresult cuEventQuery(CUevent handle) {
  const auto lock = enter();
  Event& event = *reinterpret_cast<Event*>(handle);
  return std::exchange(event.asked, true) && event.advance() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  const auto lock = enter();
  require(stream != nullptr && mode == CU_STREAM_CAPTURE_MODE_RELAXED, "a capture is allowed");
  stream_of(stream).captured.emplace();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const auto lock = enter();
  return make(graph, std::exchange(stream_of(stream).captured, {}).value_or(Graph()));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const auto lock = enter();
  return answer(status, stream_of(stream).captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                   : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long) {
  return make(instance, *reinterpret_cast<Graph*>(graph));
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  const auto lock = enter();
  ++counts["graphs"];
  for (const Work& work : *reinterpret_cast<Graph*>(instance)) {
    stream_of(stream).add(work);
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  return destroy<Graph>(graph);
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
  return destroy<Graph>(instance);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const auto lock = enter();
  return make(module, std::pair(load_module(image), current_device()));
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return answer(function, reinterpret_cast<CUfunction>(module));
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  const auto lock = enter();
  require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
              value <= most_shared_bytes,
          "a kernel asks for shared memory that the GPU has");
  granted_bytes[function] = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void** parameters, void** extra) {
  const auto lock = enter();
  const auto [module, device] = *reinterpret_cast<std::pair<const Module*, int>*>(function);
  require(blocks > 0 && blocks_y * blocks_z * threads_y * threads_z == 1 &&
              shared <= granted_bytes[function] && extra == nullptr && device == current_device(),
          "a launch is a plain one, in its kernel's context");
  ++counts["launches"];
  stream_of(stream).add(launch_of(*module, blocks, threads, shared, parameters, device));
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
