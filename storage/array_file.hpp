#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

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

/// An array in an HDF5 file. Whatever it holds, all of it lies in that file.
class Dataset : public ArrayFile {
public:
  enum class Content : std::uint8_t { signed_integers, unsigned_integers, reals, other };

  virtual Content content() const = 0;

  /// False if it is known that some part was never written, and would read as a fill value.
  virtual bool is_written() const = 0;

  /// Reads the block at `start` exactly, in row-major order. Signed integers keep their sign bit.
  virtual void read_integers(const Shape& start, const Shape& extents,
                             std::uint64_t* values) const = 0;
};

/// A group of an HDF5 file that is open for reading.
class DatasetGroup {
public:
  /// A string, a few integers, or something else.
  using Note = std::variant<std::monostate, std::string, std::vector<std::int64_t>>;

  virtual ~DatasetGroup() = default;

  /// The names in it, ascending. That of a group ends in a slash.
  virtual std::vector<std::string> members() const = 0;

  virtual std::unique_ptr<Dataset> open(const std::string& dataset) const = 0;

  /// What its attribute and its dataset of this name hold, as far as there are such.
  virtual std::vector<Note> notes(const std::string& name) const = 0;
};

/// A new HDF5 file, to whose datasets rows are appended.
class DatasetWriter {
public:
  /// `text` is strings that nulls pad to one length, which is the last extent of the shape.
  enum class Element : std::uint8_t { uint8, int32, int64, float32, float64, uint64, text };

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

  virtual std::unique_ptr<DatasetGroup> open_group(const std::string& path,
                                                   const std::string& group) const = 0;

  /// Writes to `path`, and calls the file `shown_path` in messages.
  virtual std::unique_ptr<DatasetWriter> create(const std::string& path,
                                                const std::string& shown_path) const = 0;

  /// Loads the module on first use.
  static const Hdf5& load();
};

} // namespace tiga::storage

extern "C" const tiga::storage::Hdf5* tiga_hdf5();
