// The module `hdf5`, on the serial library: ranks read their own rows, and one rank writes.

#include <array>
#include <mutex>
#include <vector>

#include <hdf5.h>

#include "base/fail.hpp"
#include "storage/array_file.hpp"

namespace tiga::storage {
namespace {

/// Serialises calls into HDF5, which may not be thread-safe, and keeps it from printing.
class Session {
public:
  Session() : lock_(mutex()) {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  ~Session() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

private:
  static std::recursive_mutex& mutex() {
    static std::recursive_mutex shared;
    return shared;
  }

  std::scoped_lock<std::recursive_mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// The innermost cause of the last error. One from the system is quoted in a long description.
std::string last_cause() {
  std::string cause = "unknown cause";
  const auto innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) {
      *static_cast<std::string*>(text) = error->desc;
    }
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, innermost, &cause);
  constexpr std::string_view label = "error message = '";
  if (const std::size_t at = cause.find(label); at != std::string::npos) {
    cause.erase(0, at + label.size());
    cause.resize(std::min(cause.find('\''), cause.size()));
  }
  return cause;
}

class Handle {
public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    const Session session;
    release();
  }

  operator hid_t() const { return id_; }

  /// Negative if closing failed.
  int release() { return id_ < 0 ? 0 : H5Idec_ref(std::exchange(id_, H5I_INVALID_HID)); }

private:
  hid_t id_ = H5I_INVALID_HID;
};

/// File locks can hang on network file systems, and nobody else has these files open for writing.
Handle access_without_locks() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(access, false, true);
  return access;
}

/// The dataspaces, in memory and in the file, of `count` rows from `first`.
std::pair<Handle, Handle> select_rows(hid_t dataset, const Shape& shape, std::int64_t first,
                                      std::int64_t count) {
  std::vector<hsize_t> start(shape.size());
  std::vector<hsize_t> extents(shape.begin(), shape.end());
  start[0] = first;
  extents[0] = count;
  Handle in_file(H5Dget_space(dataset));
  H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, extents.data(), nullptr);
  return {Handle(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr)),
          std::move(in_file)};
}

class Hdf5Array final : public ArrayFile {
public:
  Hdf5Array(const std::string& path, const std::string& dataset) : name_(path + ':' + dataset) {
    const Session session;
    const Handle access = access_without_locks();
    file_ = Handle(checked(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access)));
    dataset_ = Handle(checked(H5Dopen2(file_, dataset.c_str(), H5P_DEFAULT)));
    const H5T_class_t kind = H5Tget_class(Handle(H5Dget_type(dataset_)));
    if (kind != H5T_INTEGER && kind != H5T_FLOAT) {
      reject("{} does not hold real numbers", name_);
    }
    std::array<hsize_t, H5S_MAX_RANK> extents{};
    const Handle space(H5Dget_space(dataset_));
    const int rank = checked(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
    shape_.assign(extents.begin(), extents.begin() + rank);
  }

  Shape shape() const override { return shape_; }

  void read_rows(std::int64_t first, std::int64_t count, double* values) const override {
    const Session session;
    if (count > 0) {
      const auto [in_memory, in_file] = select_rows(dataset_, shape_, first, count);
      checked(H5Dread(dataset_, H5T_NATIVE_DOUBLE, in_memory, in_file, H5P_DEFAULT, values));
    }
  }

private:
  template <class T> T checked(T status) const {
    if (status < 0) {
      reject("cannot read {}: {}", name_, last_cause());
    }
    return status;
  }

  std::string name_;
  Handle file_;
  Handle dataset_;
  Shape shape_;
};

class Hdf5Writer final : public DatasetWriter {
public:
  Hdf5Writer(const std::string& path, std::string shown_path) : name_(std::move(shown_path)) {
    const Session session;
    const Handle access = access_without_locks();
    file_ = Handle(checked(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access)));
  }

  void create(const std::string& name, Element element, const Shape& shape) override {
    const Session session;
    checked(dataset_.release());
    const std::array types{H5T_NATIVE_UINT8, H5T_NATIVE_INT32,  H5T_NATIVE_INT64,
                           H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE, H5T_NATIVE_UINT64};
    type_ = types.at(static_cast<std::size_t>(element));
    shape_ = shape;
    rows_written_ = 0;
    const std::vector<hsize_t> extents(shape.begin(), shape.end());
    const Handle space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
    dataset_ = Handle(checked(
        H5Dcreate2(file_, name.c_str(), type_, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
  }

  void append(std::span<const std::byte> rows) override {
    const Session session;
    const std::size_t row_bytes = element_count(shape_) / shape_[0] * H5Tget_size(type_);
    const auto count = static_cast<std::int64_t>(rows.size() / row_bytes);
    const auto [in_memory, in_file] = select_rows(dataset_, shape_, rows_written_, count);
    checked(H5Dwrite(dataset_, type_, in_memory, in_file, H5P_DEFAULT, rows.data()));
    rows_written_ += count;
  }

  void close() override {
    const Session session;
    checked(dataset_.release());
    checked(file_.release());
  }

private:
  template <class T> T checked(T status) const {
    if (status < 0) {
      fail("cannot write {}: {}", name_, last_cause());
    }
    return status;
  }

  std::string name_;
  Handle file_;
  Handle dataset_;
  hid_t type_ = H5I_INVALID_HID;
  Shape shape_;
  std::int64_t rows_written_ = 0;
};

class Hdf5Module final : public Hdf5 {
public:
  /// HDF5's own exit handler crashes on a file whose closing failed, as it does on a full disk.
  Hdf5Module() { H5dont_atexit(); }

  std::unique_ptr<ArrayFile> open(const std::string& path,
                                  const std::string& dataset) const override {
    return std::make_unique<Hdf5Array>(path, dataset);
  }

  std::unique_ptr<DatasetWriter> create(const std::string& path,
                                        const std::string& shown_path) const override {
    return std::make_unique<Hdf5Writer>(path, shown_path);
  }
};

} // namespace
} // namespace tiga::storage

const tiga::storage::Hdf5* tiga_hdf5() {
  static const tiga::storage::Hdf5Module module;
  return &module;
}
