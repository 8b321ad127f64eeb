#pragma once

#include "tiga/buffer.hpp"

namespace tiga {

/// As Buffer::allocate, for what is allocated anew in each run of a program. A large buffer that is
/// freed waits for the next request of its size, because faulting fresh pages in can cost as much
/// as the kernel that fills them. Those that wait take at most 1/16 of the machine's memory, and a
/// request that none of them fits frees as much of them as it takes.
Buffer recycled_buffer(std::size_t size);

} // namespace tiga
