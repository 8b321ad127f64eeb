#include "tests/cuda/stand_in/machine.hpp"

#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>

#include <sys/mman.h>
#include <unistd.h>

#include "base/host.hpp"
#include "base/numbers.hpp"

namespace tiga::stand_in {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t span = 8 * capacity;

/// Freed pages rest for so many further frees of their size, so that a late use is seen.
constexpr std::size_t resting = 16;

struct Page {
  std::uint16_t usable_bytes;
  std::uint16_t device;
};

void* map_lazily(std::size_t size, int protection) {
  return mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

std::byte* const arena = static_cast<std::byte*>(map_lazily(span, PROT_NONE));
Page* const pages =
    static_cast<Page*>(map_lazily(span / page * sizeof(Page), PROT_READ | PROT_WRITE));
std::size_t top = 0;
std::size_t in_use = 0;
int accessors = 0;
auto& sizes = *new std::map<std::byte*, std::size_t>();
auto& freed = *new std::map<std::size_t, std::deque<std::byte*>>();

/// There is always some room behind an allocation that is not its own.
std::size_t extent_of(std::size_t size) {
  return round_up(size + 64, page);
}

void mark(std::byte* memory, std::size_t size, bool usable, int device) {
  for (std::size_t offset = 0; offset < size; offset += page) {
    pages[(memory - arena + offset) / page] = {
        static_cast<std::uint16_t>(usable ? std::min(page, size - offset) : 0),
        static_cast<std::uint16_t>(device)};
  }
}

} // namespace

void require(bool holds, const char* rule) {
  if (!holds) {
    std::fprintf(stderr, "the stand-in for a GPU saw this rule broken: %s\n", rule);
    std::abort();
  }
}

std::unique_lock<std::recursive_mutex> enter() {
  static auto& mutex = *new std::recursive_mutex();
  return std::unique_lock(mutex);
}

std::filesystem::path folder() {
  require(!variable("TIGA_STAND_IN_FOLDER").empty(), "TIGA_STAND_IN_FOLDER is set");
  return variable("TIGA_STAND_IN_FOLDER");
}

std::filesystem::path new_path(const char* kind) {
  static std::atomic<int> count = 0;
  return folder() / (kind + ('-' + std::to_string(getpid())) + '-' + std::to_string(++count));
}

void Stream::add(Work work) {
  if (captured) {
    return captured->push_back(std::move(work));
  }
  queue.push_back(std::move(work));
  if (constexpr std::size_t longest = 1024; queue.size() > longest) {
    advance(end() - (longest / 2));
  }
}

bool Stream::advance(std::uint64_t position) {
  const DeviceAccess access;
  for (; done < position && queue.front()(); ++done) {
    queue.pop_front();
  }
  return done >= position;
}

std::byte* reserve(std::size_t size) {
  if (size > capacity - in_use) {
    return nullptr;
  }
  in_use += size;
  std::deque<std::byte*>& spare = freed[extent_of(size)];
  std::byte* memory = spare.size() > resting ? spare.front() : arena + top;
  if (spare.size() > resting) {
    spare.pop_front();
  } else {
    top += extent_of(size);
    require(top <= span, "the test fits the stand-in's address space");
  }
  sizes[memory] = size;
  return memory;
}

void activate(std::byte* memory, int device) {
  mark(memory, sizes.at(memory), true, device);
  std::memset(memory, 0xff, sizes.at(memory));
}

void release(std::byte* memory) {
  require(sizes.contains(memory), "only an allocation is freed");
  const std::size_t size = sizes.extract(memory).mapped();
  mark(memory, size, false, 0);
  madvise(memory, extent_of(size), MADV_DONTNEED);
  freed[extent_of(size)].push_back(memory);
  in_use -= size;
}

std::size_t bytes_in_use() {
  return in_use;
}

bool is_device_memory(const void* address) {
  return address >= arena && address < arena + span;
}

void require_allocated(const void* address, std::size_t size, int device) {
  require(is_device_memory(address), "a GPU is given no host memory");
  const std::size_t first = static_cast<const std::byte*>(address) - arena;
  for (std::size_t at = first; at < first + size; at = round_up(at + 1, page)) {
    const Page& held = pages[at / page];
    require(std::min(first + size - (at / page * page), page) <= held.usable_bytes,
            "device memory is used within its bounds, and between its allocation and its free");
    require(held.device == device, "a GPU uses its own memory");
  }
}

DeviceAccess::DeviceAccess() {
  if (accessors++ == 0) {
    mprotect(arena, top, PROT_READ | PROT_WRITE);
  }
}

DeviceAccess::~DeviceAccess() {
  if (--accessors == 0) {
    mprotect(arena, top, PROT_NONE);
  }
}

} // namespace tiga::stand_in
