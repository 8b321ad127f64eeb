#include "device/memory.hpp"

#include <cstring>
#include <map>
#include <mutex>

#include "base/disk.hpp"
#include "base/fail.hpp"
#include "base/recycling.hpp"
#include "base/rows.hpp"
#include "device/kernel.hpp"
#include "device/rows.hpp"

namespace tiga {
namespace device {
namespace {

/// Tiga's own. It keeps up to 1/16 of the GPU's memory for reuse, as the host's recycling does.
Handle pool_of(Device device) {
  static std::mutex mutex;
  static std::map<int, Handle> pools;
  const std::scoped_lock lock(mutex);
  Handle& pool = pools[device.ordinal];
  if (pool == nullptr) {
    constexpr std::string_view action = "create a pool of GPU memory";
    std::size_t free = 0;
    std::size_t total = 0;
    check(driver().get_memory(&free, &total), action);
    const Driver::PoolProperties properties{.location = device.ordinal};
    check(driver().create_pool(&pool, &properties), action);
    std::uint64_t kept = total / 16;
    check(driver().set_pool_attribute(pool, Driver::release_threshold_attribute, &kept), action);
  }
  return pool;
}

std::shared_ptr<std::byte> from_pool(Device device, std::size_t size) {
  const Context context(device);
  std::byte* memory = nullptr;
  const Driver::Status status = driver().allocate(&memory, size, pool_of(device), context.stream());
  if (status == Driver::Status::out_of_memory) {
    std::size_t free = 0;
    std::size_t total = 0;
    driver().get_memory(&free, &total);
    fail("out of memory on {}: could not allocate {} bytes, with {} of {} free", name_of(device),
         size, free, total);
  }
  check(status, "allocate GPU memory");
  return {memory, [device](std::byte* done) {
            release_on(device, [&](const Context& open) { driver().free(done, open.stream()); });
          }};
}

Buffer on_gpu(Device device, std::size_t size) {
  if (size == 0) {
    gpu(device); // it must exist all the same
    return {nullptr, 0, device};
  }
  const StreamScope* scope = StreamScope::current(device);
  if (scope == nullptr || !scope->allocator()) {
    return {from_pool(device, size), size, device};
  }
  return {shared_with(device, scope->stream(), scope->allocator()(size)), size, device};
}

Buffer pin(Device device, std::size_t size) {
  const Context context(device);
  std::byte* memory = nullptr;
  check(driver().allocate_pinned(&memory, size + 1, 0), fmt::format("pin {} bytes", size));
  const auto unpin = [device](std::byte* done) {
    release_on(device, [&](const Context& open) {
      driver().finish_stream(open.stream());
      driver().free_pinned(done);
    });
  };
  return {{memory, unpin}, size};
}

/// One of the two is on disk.
void copy_by_windows(const Buffer& to, const Buffer& from) {
  if (to.device() == Device()) {
    return read_bytes({to.data(), to.size()}, from);
  }
  if (from.device() == Device()) {
    return write_bytes(to, {from.data(), to.size()});
  }
  const Buffer window = Buffer::allocate(std::min(window_bytes(), to.size()));
  for (std::size_t offset = 0; offset < to.size(); offset += window.size()) {
    const Buffer part = window.slice(0, std::min(window.size(), to.size() - offset));
    copy(part, from.slice(offset, part.size()));
    finish(from.device());
    copy(to.slice(offset, part.size()), part);
  }
}

} // namespace

Buffer lasting_buffer(Device device, std::size_t size) {
  if (device.is_disk()) {
    return scratch_buffer(size);
  }
  return charged(tier_of(device), size,
                 [&] { return device.is_gpu() ? on_gpu(device, size) : touched_buffer(size); });
}

Buffer passing_buffer(Device device, std::size_t size) {
  if (device != Device()) {
    return lasting_buffer(device, size);
  }
  // Memory that waits to be used again would lie outside a limit.
  return charged(Tier::ram, size, [&] {
    return limit_of(Tier::ram) == Budget::unlimited ? recycled_buffer(size)
                                                    : Buffer::allocate(size);
  });
}

Buffer pageable_buffer(Device device, std::size_t size) {
  return passing_buffer(overflows(tier_of(device), size) ? Device::disk() : device, size);
}

Buffer zeros(Device device, std::size_t size) {
  Buffer buffer = lasting_buffer(device, size);
  if (device.is_gpu() && size > 0) {
    const Context context(device);
    check(driver().set_bytes(buffer.data(), 0, size, context.stream()), "clear GPU memory");
  }
  return buffer;
}

Buffer pinned_buffer(Device device, std::size_t size) {
  return charged(Tier::pinned, size, [&] { return pin(device, size); });
}

std::shared_ptr<std::byte> shared_with(Device device, void* stream,
                                       const std::shared_ptr<std::byte>& memory) {
  meet(device, stream);
  return {memory.get(), [device, stream, memory](std::byte*) {
            release_on(device, [&](const Context&) { meet(device, stream); });
          }};
}

void copy(const Buffer& to, const Buffer& from) {
  if (to.device().is_disk() || from.device().is_disk()) {
    return copy_by_windows(to, from);
  }
  const bool from_gpu = from.device().is_gpu();
  const bool to_gpu = to.device().is_gpu();
  if (to.size() == 0 || (!from_gpu && !to_gpu)) {
    return copy_bytes(to.data(), from.data(), to.size());
  }
  if (Guard::is_set()) { // which only a kernel heeds
    return gather_rows(to, from, {}, to.size());
  }
  const Context context(to_gpu ? to.device() : from.device());
  const auto across = to_gpu ? driver().upload : driver().download;
  check((from_gpu && to_gpu ? driver().copy : across)(to.data(), from.data(), to.size(),
                                                      context.stream()),
        "copy GPU memory");
}

void put_bytes(const Buffer& to, const void* bytes) {
  if (!to.device().is_gpu()) {
    std::memcpy(to.data(), bytes, to.size());
    return;
  }
  const Context context(to.device());
  const std::size_t step = to.size() % 4 == 0 ? 4 : 1;
  for (std::size_t offset = 0; offset < to.size(); offset += step) {
    unsigned part = 0;
    std::memcpy(&part, static_cast<const std::byte*>(bytes) + offset, step);
    check(step == 4 ? driver().set_words(to.data() + offset, part, 1, context.stream())
                    : driver().set_bytes(to.data() + offset, part, 1, context.stream()),
          "write GPU memory");
  }
}

} // namespace device

Buffer Buffer::to(Device device) const {
  if (device == device_) {
    return *this;
  }
  if (device.is_gpu() && device_.is_gpu()) {
    return to({}).to(device);
  }
  Buffer copy = device::passing_buffer(device, size_);
  // A number travels in the stream itself. Anything longer may be pinned by its owner, and so
  // would still be read after this returns.
  if (device.is_gpu() && device_ == Device() && size_ <= sizeof(double)) {
    device::put_bytes(copy, data());
  } else {
    device::copy(copy, *this);
    device::finish(device.is_gpu() ? device : device_);
  }
  return copy;
}

} // namespace tiga
