#pragma once

// Buffers on any device, counted in this thread's budget. Work on a GPU is queued on this thread's
// stream, and a buffer can be dropped as soon as its last use is queued.

#include "tiga/buffer.hpp"

namespace tiga::device {

/// For a plan to keep. On the host its first use takes no page faults.
Buffer lasting_buffer(Device device, std::size_t size);

/// For what is allocated anew in each run.
Buffer passing_buffer(Device device, std::size_t size);

/// The same, but on disk if it overflows the budget.
Buffer pageable_buffer(Device device, std::size_t size);

Buffer zeros(Device device, std::size_t size);

/// Host memory that the GPU `device` copies to and from while other work goes on.
Buffer pinned_buffer(Device device, std::size_t size);

/// Memory of a GPU that is also used on `stream`, by others than Tiga. That stream comes after
/// Tiga's work so far, and when the memory is let go each of the two waits for the other.
std::shared_ptr<std::byte> shared_with(Device device, void* stream,
                                       const std::shared_ptr<std::byte>& memory);

/// Fills `to` from the start of `from`. They are not on two different GPUs. Between a GPU and
/// pinned memory it is only queued, and the caller must wait before touching that memory.
void copy(const Buffer& to, const Buffer& from);

/// Waits for the GPU if the buffer is on one.
template <class T> T value_in(const Buffer& buffer) {
  return *reinterpret_cast<const T*>(buffer.to({}).data());
}

/// Fills an aligned buffer of a few bytes. It neither allocates nor waits.
void put_bytes(const Buffer& to, const void* bytes);

template <class T> void put(const Buffer& to, const T& value) {
  put_bytes(to.slice(0, sizeof value), &value);
}

} // namespace tiga::device
