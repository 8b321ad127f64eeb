#pragma once

#include "base/file.hpp"
#include "graph/csr.hpp"
#include "storage/store/store.hpp"

namespace tiga::storage {

/// A store that is being written. It is in a hidden folder beside its path, which is removed
/// unless commit() succeeds. Without a path it is in scratch files.
class Draft {
public:
  /// Throws an input error if something is at `path`.
  explicit Draft(std::string path = {});
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  /// A new file, of which all must be written unless `store.files` gets a shorter slice.
  Buffer add(const std::string& name, std::size_t size);

  /// A new file with the bytes of a buffer on the host or on disk.
  void add_copy(const std::string& name, const Buffer& content);

  /// All of another store but its fields and its prepared layout.
  void add_rows_of(const Store& other);

  /// The rows of a graph that has no ghosts.
  void add_rows_of(const graph::Csr& csr, DType index_dtype);

  /// `ids` ascend, and are those of the larger side of a bipartite graph. `names` may be null.
  void add_ids(const Array<std::uint64_t>& ids, const VertexNames* names);

  /// Its rows are in the order of the file. It is not added if the store has one of that name.
  void add_field(const StoredField& field);

  /// The same, to be filled.
  Buffer add_field(FieldRole role, const std::string& name, const ArrayType& type);

  /// Adds the checksums, waits until all is on disk, and gives the store its name.
  void commit();

  Store store;

private:
  std::string path_;
  std::string folder_;
  std::vector<std::shared_ptr<const File>> open_;
};

} // namespace tiga::storage
