#include "tiga/buffer.hpp"

#include <cstdlib>
#include <cstring>

#include <sys/mman.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/numbers.hpp"

namespace tiga {
namespace {

constexpr std::size_t cache_line = 64;

[[noreturn]] void out_of_memory(std::size_t size) {
  fail("out of memory: could not allocate {} bytes", size);
}

/// A mapping of its own, so that freeing it lowers the resident size at once. It starts on a huge
/// page, because kernels gather from all over their inputs and would otherwise thrash the TLB.
std::shared_ptr<std::byte> map_pages(std::size_t size) {
  const std::size_t length = round_up(size, static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
  void* mapping =
      mmap(nullptr, length + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    out_of_memory(size);
  }
  const auto address = reinterpret_cast<std::uintptr_t>(mapping);
  const std::size_t lead = round_up(address, huge_page) - address;
  std::byte* start = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) {
    munmap(mapping, lead);
  }
  munmap(start + length, huge_page - lead);
  madvise(start, length, MADV_HUGEPAGE);
  return {start, [length](std::byte* pages) { munmap(pages, length); }};
}

} // namespace

Buffer Buffer::allocate(std::size_t size) {
  if (size >= huge_page) {
    return {map_pages(size), size};
  }
  void* memory = std::aligned_alloc(cache_line, round_up(size + 1, cache_line));
  if (memory == nullptr) {
    out_of_memory(size);
  }
  return {std::shared_ptr<std::byte>(static_cast<std::byte*>(memory), std::free), size};
}

Buffer Buffer::copy_of(const void* bytes, std::size_t size) {
  Buffer copy = allocate(size);
  if (size > 0) {
    std::memcpy(copy.data(), bytes, size);
  }
  return copy;
}

Buffer Buffer::slice(std::size_t offset, std::size_t size) const {
  ensure(offset <= size_ && size <= size_ - offset, "a slice lies inside its buffer");
  return {std::shared_ptr<std::byte>(data_, data() + offset), size, device_};
}

} // namespace tiga
