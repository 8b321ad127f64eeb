#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/file.hpp"
#include "tiga/dtype.hpp"

namespace tiga::storage {

/// A stored array of real numbers, of which a rank reads its own rows.
class ArrayFile {
public:
  virtual ~ArrayFile() = default;

  virtual Shape shape() const = 0;

  /// Reads `count` rows of an array with one or two axes, in row-major order.
  virtual void read_rows(std::int64_t first, std::int64_t count, double* values) const = 0;
};

/// NumPy's format. `file` must outlive the result.
std::unique_ptr<ArrayFile> open_npy(const File& file);

/// A new HDF5 file, to whose datasets rows are appended.
class DatasetWriter {
public:
  enum class Element : std::uint8_t { uint8, int32, int64, float32, float64, uint64 };

  virtual ~DatasetWriter() = default;

  /// Starts a dataset. Those that follow go to it until the next one starts.
  virtual void create(const std::string& name, Element element, const Shape& shape) = 0;
  virtual void append(std::span<const std::byte> rows) = 0;

  /// Throws if anything could not be written.
  virtual void close() = 0;
};

/// What the module `hdf5` offers. Only names cross this line, never HDF5's handles, since the
/// process may hold another copy of that library.
class Hdf5 {
public:
  virtual ~Hdf5() = default;

  virtual std::unique_ptr<ArrayFile> open(const std::string& path,
                                          const std::string& dataset) const = 0;

  /// Writes to `path`, and calls the file `shown_path` in messages.
  virtual std::unique_ptr<DatasetWriter> create(const std::string& path,
                                                const std::string& shown_path) const = 0;

  /// Loads the module on first use.
  static const Hdf5& load();
};

} // namespace tiga::storage

extern "C" const tiga::storage::Hdf5* tiga_hdf5();
