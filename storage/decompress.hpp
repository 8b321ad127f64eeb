#pragma once

#include <memory>

#include "base/file.hpp"

namespace tiga::storage {

/// The bytes of a file, from its start to its end.
class ByteStream {
public:
  virtual ~ByteStream() = default;

  /// Fills `bytes`, or returns a smaller count at the end. By then a compressed file's checksum and
  /// end marker have been verified.
  virtual std::size_t read(std::span<char> bytes) = 0;
};

/// `.gz`, `.bz2`, `.xz` or `.zst` if `path` ends in one of them, in any letter case.
std::string compression_suffix(std::string_view path);

/// The suffix in lower case, before any that names a compression.
std::string content_suffix(std::string_view path);

/// Reads `file`, which must outlive the stream, and decompresses it as its suffix says.
std::unique_ptr<ByteStream> open_stream(const File& file);

} // namespace tiga::storage
