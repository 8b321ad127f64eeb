#pragma once

// Memory that ranks of one host write for each other, so that a halo is copied once. It has no
// name in any folder, so a rank that is killed leaves nothing behind.

#include "base/file.hpp"
#include "comm/communicator.hpp"

namespace tiga::comm {

/// Zeros that other processes of this user can map for as long as this object lives. The memory
/// lasts until the last of them lets go of its buffer.
class SharedSegment {
public:
  struct Handle {
    std::int32_t process = 0;
    std::int32_t descriptor = 0;
    std::uint64_t inode = 0;
  };

  explicit SharedSegment(std::size_t size);

  const Buffer& bytes() const { return bytes_; }
  Handle handle() const;

  /// All of another rank's segment.
  static Buffer map(const Handle& handle);

private:
  File file_;
  Buffer bytes_;
};

/// Collective. For each rank, whether this one can share memory with it. None can unless all
/// `want` to and the system lets them.
std::vector<bool> find_memory_sharers(Communicator& comm, bool want);

} // namespace tiga::comm
