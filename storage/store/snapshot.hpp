#pragma once

// A tensor in a file. docs/storage.md has the format.

#include "storage/store/array_type.hpp"

namespace tiga::storage {

struct Snapshot {
  Tensor values;
  bool is_complex = false;
  std::int64_t version = 0; ///< The tensor's own.
};

/// The file appears whole or not at all. Without `overwrite`, it throws if one is there.
void write_snapshot(const std::string& path, const Snapshot& snapshot, bool overwrite);

/// The values stay on disk, and are verified when they are first read. They remain those of this
/// file if another takes its name.
Snapshot open_snapshot(const std::string& path);

} // namespace tiga::storage
