#pragma once

#include "graph/stored_rows.hpp"
#include "storage/store/manifest.hpp"
#include "storage/vertex_names.hpp"

namespace tiga::storage {

struct StoredField {
  FieldRole role;
  std::string name;
  Tensor values; ///< On disk. An edge field is in the order of the rows.
  bool is_complex = false;
};

/// A graph on disk, in a folder or in scratch files. The buffers that it gives check what they
/// read.
struct Store {
  std::string name; ///< For messages.
  Manifest manifest;
  std::map<std::string, Buffer> files; ///< By their paths in the folder.

  /// Throws an input error unless the files have the sizes that the manifest implies.
  void check() const;

  /// The rows from `first` to `end`. Its out-degrees are those of all sources.
  graph::StoredRows rows(std::int64_t first, std::int64_t end) const;

  /// The sizes and some bytes of all files but a cache's, by which ranks tell that they have the
  /// same.
  std::string sample() const;

  /// As int64.
  Buffer row_starts() const;

  /// The ascending ids of some destinations or sources.
  Array<std::uint64_t> ids(std::int64_t first, std::int64_t end) const;

  std::optional<VertexNames> names() const;
  std::vector<StoredField> fields() const;
};

/// A folder is taken for a store, whatever it is called.
bool names_a_store(const std::string& path);

/// Nothing outside the folder is opened.
Store open_store(const std::string& path);

} // namespace tiga::storage
