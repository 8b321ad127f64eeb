#include "device/driver.hpp"

#include <map>
#include <mutex>

#include "base/fail.hpp"
#include "base/host.hpp"

namespace tiga {

std::string name_of(Device device) {
  return device.is_disk() ? "disk"
                          : fmt::format("{}:{}", device.is_gpu() ? "cuda" : "cpu", device.ordinal);
}

namespace device {
namespace {

std::string reason(const Driver& cuda, Driver::Status status) {
  const char* text = nullptr;
  cuda.describe(status, &text);
  return fmt::format("{} (CUDA error {})", text == nullptr ? "unknown error" : text,
                     static_cast<unsigned>(status));
}

const Driver* start_driver() {
  auto cuda = std::make_unique<Driver>(Driver{
      Library(variable("TIGA_CUDA_DRIVER"), {"libcuda.so.1"}, "CUDA needs NVIDIA's driver")});
  if (const Driver::Status status = cuda->init(0); status != Driver::Status::success) {
    fail("cannot start the CUDA driver: {}", reason(*cuda, status));
  }
  return cuda.release(); // buffers are still freed while the process exits
}

} // namespace

const Driver& driver() {
  static const Driver* const started = start_driver();
  return *started;
}

void check(Driver::Status status, std::string_view action) {
  if (status != Driver::Status::success) {
    fail("cannot {}: {}", action, reason(driver(), status));
  }
}

int gpu_count() {
  int count = 0;
  check(driver().count_devices(&count), "count the GPUs");
  return count;
}

int driver_version() {
  int version = 0;
  check(driver().version(&version), "get the CUDA driver's version");
  return version;
}

const Gpu& gpu(Device device) {
  static std::mutex mutex;
  static auto& known = *new std::map<int, Gpu>();
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(device.ordinal); found != known.end()) {
    return found->second;
  }
  if (device.ordinal < 0 || device.ordinal >= gpu_count()) {
    reject("there is no {}: this process sees {} GPUs", name_of(device), gpu_count());
  }
  const Driver& cuda = driver();
  const std::string action = "open " + name_of(device);
  int handle = 0;
  check(cuda.get_device(&handle, device.ordinal), action);
  std::array<char, 256> name{};
  check(cuda.get_name(name.data(), name.size(), handle), action);
  Gpu opened{name.data()};
  check(cuda.get_attribute(&opened.major, Driver::major_attribute, handle), action);
  check(cuda.get_attribute(&opened.minor, Driver::minor_attribute, handle), action);
  check(cuda.get_attribute(&opened.warp_size, Driver::warp_size_attribute, handle), action);
  check(cuda.get_attribute(&opened.shared_bytes, Driver::shared_bytes_attribute, handle), action);
  // Before Volta, lanes of a warp that take different paths cannot trade values.
  if (opened.major < 7) {
    fail("{} is a {} (sm_{}{}), but Tiga needs sm_70 or later", name_of(device), opened.name,
         opened.major, opened.minor);
  }
  check(cuda.retain_context(&opened.context, handle), action);
  return known[device.ordinal] = opened;
}

} // namespace device
} // namespace tiga
