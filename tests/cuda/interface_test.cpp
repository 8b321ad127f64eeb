// Tiga declares the functions of NVIDIA's that it calls. This holds those declarations against
// NVIDIA's headers, and each name against the function that the headers mean by it.

#include <cuda.h>
#include <nccl.h>
#include <nvrtc.h>

#include "device/nvrtc.hpp"
#include "tests/support/support.hpp"
#include "transports/nccl/nccl.hpp"

namespace tiga::test {
namespace {

using device::Driver;
using transports::Nccl;

/// Numbers, handles and pointers all travel in integer registers. Structs only have to match in
/// size.
template <class Ours, class Theirs> constexpr bool pass_alike() {
  using Target = std::remove_pointer_t<Ours>;
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs> &&
                (std::is_arithmetic_v<Target> || std::is_pointer_v<Target>)) {
    return sizeof(Target) == sizeof(std::remove_pointer_t<Theirs>); // NOLINT(bugprone-sizeof-*)
  } else {
    return sizeof(Ours) == sizeof(Theirs) && // NOLINT(bugprone-sizeof-*)
           std::is_class_v<Ours> == std::is_class_v<Theirs> && !std::is_floating_point_v<Theirs>;
  }
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
void same(OurResult (*ours)(Ours...), TheirResult (*theirs)(Theirs...)) {
  static_assert(pass_alike<OurResult, TheirResult>() && (pass_alike<Ours, Theirs>() && ...));
  CHECK(reinterpret_cast<void*>(ours) == reinterpret_cast<void*>(theirs));
}

template <class One, class Other> constexpr bool equal(One one, Other other) {
  return static_cast<int>(one) == static_cast<int>(other);
}

static_assert(equal(Driver::Status::success, CUDA_SUCCESS) &&
              equal(Driver::Status::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY) &&
              equal(Driver::Status::not_ready, CUDA_ERROR_NOT_READY) &&
              sizeof(Driver::PoolProperties) == sizeof(CUmemPoolProps));
static_assert(equal(Nccl::success, ncclSuccess) && equal(Nccl::remote_error, ncclRemoteError) &&
              equal(Nccl::in_progress, ncclInProgress) && equal(Nccl::byte_type, ncclChar) &&
              offsetof(Nccl::Config, version) == offsetof(ncclConfig_t, version) &&
              offsetof(Nccl::Config, blocking) == offsetof(ncclConfig_t, blocking) &&
              Nccl::Config().version == NCCL_VERSION(2, 14, 0));

device::Library stand_in() {
  return {TIGA_STAND_IN, {}, ""};
}

TEST_CASE("the driver's functions are those of cuda.h") {
  const Driver cuda{stand_in()};
  same(cuda.init, cuInit);
  same(cuda.version, cuDriverGetVersion);
  same(cuda.describe, cuGetErrorString);
  same(cuda.count_devices, cuDeviceGetCount);
  same(cuda.get_device, cuDeviceGet);
  same(cuda.get_name, cuDeviceGetName);
  same(cuda.get_attribute, cuDeviceGetAttribute);
  same(cuda.retain_context, cuDevicePrimaryCtxRetain);
  same(cuda.push_context, cuCtxPushCurrent);
  same(cuda.pop_context, cuCtxPopCurrent);
  same(cuda.get_priorities, cuCtxGetStreamPriorityRange);
  same(cuda.get_memory, cuMemGetInfo);
  same(cuda.create_pool, cuMemPoolCreate);
  same(cuda.set_pool_attribute, cuMemPoolSetAttribute);
  same(cuda.allocate, cuMemAllocFromPoolAsync);
  same(cuda.free, cuMemFreeAsync);
  same(cuda.allocate_pinned, cuMemHostAlloc);
  same(cuda.free_pinned, cuMemFreeHost);
  same(cuda.upload, cuMemcpyHtoDAsync);
  same(cuda.download, cuMemcpyDtoHAsync);
  same(cuda.copy, cuMemcpyDtoDAsync);
  same(cuda.set_bytes, cuMemsetD8Async);
  same(cuda.set_words, cuMemsetD32Async);
  same(cuda.create_stream, cuStreamCreateWithPriority);
  same(cuda.destroy_stream, cuStreamDestroy);
  same(cuda.finish_stream, cuStreamSynchronize);
  same(cuda.wait_for_event, cuStreamWaitEvent);
  same(cuda.create_event, cuEventCreate);
  same(cuda.destroy_event, cuEventDestroy);
  same(cuda.record_event, cuEventRecord);
  same(cuda.query_event, cuEventQuery);
  same(cuda.begin_capture, cuStreamBeginCapture);
  same(cuda.end_capture, cuStreamEndCapture);
  same(cuda.is_capturing, cuStreamIsCapturing);
  same(cuda.instantiate, cuGraphInstantiateWithFlags);
  same(cuda.launch_graph, cuGraphLaunch);
  same(cuda.destroy_graph, cuGraphDestroy);
  same(cuda.destroy_instance, cuGraphExecDestroy);
  same(cuda.load_module, cuModuleLoadData);
  same(cuda.get_function, cuModuleGetFunction);
  same(cuda.set_function_attribute, cuFuncSetAttribute);
  same(cuda.launch, cuLaunchKernel);
}

TEST_CASE("NVRTC's functions are those of nvrtc.h") {
  const device::Nvrtc nvrtc{stand_in()};
  same(nvrtc.version, nvrtcVersion);
  same(nvrtc.create, nvrtcCreateProgram);
  same(nvrtc.destroy, nvrtcDestroyProgram);
  same(nvrtc.compile, nvrtcCompileProgram);
  same(nvrtc.log_size, nvrtcGetProgramLogSize);
  same(nvrtc.log, nvrtcGetProgramLog);
  same(nvrtc.cubin_size, nvrtcGetCUBINSize);
  same(nvrtc.cubin, nvrtcGetCUBIN);
  same(nvrtc.ptx_size, nvrtcGetPTXSize);
  same(nvrtc.ptx, nvrtcGetPTX);
}

TEST_CASE("NCCL's functions are those of nccl.h") {
  const Nccl nccl{stand_in()};
  same(nccl.describe, ncclGetErrorString);
  same(nccl.last_error, ncclGetLastError);
  same(nccl.get_version, ncclGetVersion);
  same(nccl.get_id, ncclGetUniqueId);
  same(nccl.create, ncclCommInitRankConfig);
  same(nccl.get_state, ncclCommGetAsyncError);
  same(nccl.abort, ncclCommAbort);
  same(nccl.open_group, ncclGroupStart);
  same(nccl.close_group, ncclGroupEnd);
  same(nccl.send, ncclSend);
  same(nccl.receive, ncclRecv);
}

} // namespace
} // namespace tiga::test
