#pragma once

#include "base/disk.hpp"
#include "base/file.hpp"

namespace tiga::storage {

/// Each block of a store's file has a checksum, so that any part can be verified alone.
inline constexpr std::size_t checked_block_bytes = 64 << 10;

std::uint64_t checksum_of(std::span<const std::byte> bytes, std::uint64_t seed = 0);

/// One checksum for all of a buffer, which may be on disk: each block's seeds the next one's.
std::uint64_t chained_checksum(const Buffer& buffer);

/// The checksum of each block.
Array<std::uint64_t> block_checksums(const Buffer& buffer);

/// The first `size` bytes of a file, which may also be written if it was opened so.
Buffer file_buffer(std::shared_ptr<const File> file, std::size_t size);

/// The same, for reading. A block that does not match `checksums` is an input error. If the file
/// is larger than the budget it is read past the page cache, which could not keep it anyway.
Buffer checked_buffer(std::shared_ptr<const File> file, std::size_t size, Buffer checksums);

} // namespace tiga::storage
