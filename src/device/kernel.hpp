#pragma once

#include <span>

#include "device/stream.hpp"
#include "tiga/buffer.hpp"
#include "tiga/dtype.hpp"

namespace tiga::device {

inline constexpr int block_threads = 128;

/// What a kernel is given: each word is a pointer or an int64.
using Words = std::span<const std::uintptr_t>;

inline std::uintptr_t word_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// The type in which a kernel holds an element. A half is its bits.
std::string_view cuda_type_of(DType dtype);

/// The source of a kernel. `body` sees its `words` as `char* table.word[]`, its index in the grid
/// and the grid's size as `thread` and `threads`, and the functions of prelude.cuh.
std::string kernel_source(std::size_t words, std::string_view body);

class Kernel {
public:
  /// It is looked up by content in this process and in the disk cache before it is compiled, and
  /// is never unloaded. Any thread may call this. Each block gets `shared_bytes` of dynamic memory.
  Kernel(Device device, const std::string& source, std::size_t shared_bytes = 0);

  /// Queues `blocks` blocks on this thread's stream, unless there are none.
  void launch(std::int64_t blocks, Words words) const;

private:
  Device device_;
  unsigned shared_bytes_;
  Handle function_;
};

/// While it lives, what this thread launches does nothing if the boolean `live` is false by the
/// time that it runs. So steps of a loop can be queued before it is known that they are wanted.
class Guard {
public:
  explicit Guard(const Buffer& live);
  ~Guard();
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  static bool is_set();
};

} // namespace tiga::device
