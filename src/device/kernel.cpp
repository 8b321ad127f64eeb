#include "device/kernel.hpp"

#include <map>
#include <mutex>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "device/nvrtc.hpp"

namespace tiga::device {
namespace {

constexpr std::string_view prelude =
#include "device/prelude.cuh"
    ;

thread_local const std::byte* live_flag = nullptr;

} // namespace

std::string_view cuda_type_of(DType dtype) {
  constexpr auto names = std::to_array<std::string_view>(
      {"bool", "int", "long long", "float", "double", "unsigned short", "unsigned short"});
  return names.at(static_cast<std::size_t>(dtype));
}

// With no second bound, ptxas saves registers by putting loads off, and even by spilling.
std::string kernel_source(std::size_t words, std::string_view body) {
  return fmt::format(R"({0}
struct Table {{
  char* word[{1}];
}};

extern "C" __global__ void __launch_bounds__({2}, 1) kernel(const bool* live, const Table table) {{
  if (live != nullptr && !*live) return;
  const long long thread = (long long)blockIdx.x * {2} + threadIdx.x;
  const long long threads = (long long)gridDim.x * {2};
{3}}}
)",
                     prelude, words, block_threads, body);
}

Kernel::Kernel(Device device, const std::string& source, std::size_t shared_bytes)
    : device_(device), shared_bytes_(shared_bytes) {
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, Handle> loaded;
  const std::pair key(device.ordinal, content_name(fmt::format("{} {}", shared_bytes, source)));
  std::unique_lock lock(mutex);
  function_ = loaded[key];
  lock.unlock();
  if (function_ != nullptr) {
    return;
  }
  const std::string cubin = cubin_of(source, gpu(device));
  const Context context(device);
  Handle module = nullptr;
  check(driver().load_module(&module, cubin.data()), "load a kernel");
  check(driver().get_function(&function_, module, "kernel"), "load a kernel");
  check(driver().set_function_attribute(function_, Driver::dynamic_shared_attribute,
                                        static_cast<int>(shared_bytes)),
        "give a kernel its shared memory");
  lock.lock();
  loaded[key] = function_;
}

void Kernel::launch(std::int64_t blocks, Words words) const {
  if (blocks == 0) {
    return;
  }
  const Context context(device_);
  std::array<void*, 2> parameters{static_cast<void*>(&live_flag),
                                  const_cast<std::uintptr_t*>(words.data())};
  check(driver().launch(function_, blocks, 1, 1, block_threads, 1, 1, shared_bytes_,
                        context.stream(), parameters.data(), nullptr),
        "launch a kernel");
}

Guard::Guard(const Buffer& live) {
  ensure(live_flag == nullptr, "guards do not nest");
  live_flag = live.data();
}

Guard::~Guard() {
  live_flag = nullptr;
}

bool Guard::is_set() {
  return live_flag != nullptr;
}

} // namespace tiga::device
