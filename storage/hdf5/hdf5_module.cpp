// The module `hdf5`, on the serial library: ranks read their own rows, and one rank writes.

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include <hdf5.h>

#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "base/numbers.hpp"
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

/// The dataspaces, in memory and in the file, of the block of `extents` at `start`.
std::pair<Handle, Handle> select_block(hid_t dataset, const Shape& start, const Shape& extents) {
  const std::vector<hsize_t> corner(start.begin(), start.end());
  const std::vector<hsize_t> counts(extents.begin(), extents.end());
  Handle in_file(H5Dget_space(dataset));
  H5Sselect_hyperslab(in_file, H5S_SELECT_SET, corner.data(), nullptr, counts.data(), nullptr);
  return {Handle(H5Screate_simple(static_cast<int>(counts.size()), counts.data(), nullptr)),
          std::move(in_file)};
}

/// The same for `count` rows from `first`.
std::pair<Handle, Handle> select_rows(hid_t dataset, Shape shape, std::int64_t first,
                                      std::int64_t count) {
  Shape start(shape.size());
  start[0] = first;
  shape[0] = count;
  return select_block(dataset, start, shape);
}

template <class T> T checked_read(T status, const std::string& name) {
  if (status < 0) {
    reject("cannot read {}: {}", name, last_cause());
  }
  return status;
}

/// It stays open for as long as something in it does.
Handle open_file(const std::string& path) {
  const Handle access = access_without_locks();
  Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
  if (file < 0) {
    const std::string cause = last_cause();
    reject("cannot read {}: {}", path,
           cause == "file signature not found" ? "it is not an HDF5 file" : cause);
  }
  return file;
}

/// Opens a dataset or a group. The ranks have compared only the file that was named, so a link to
/// another is not followed.
Handle open_object(hid_t parent, const std::string& name, H5I_type_t kind,
                   const std::string& shown_name) {
  const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
  bool leaves_file = false;
  const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                         void* leaves) -> herr_t {
    *static_cast<bool*>(leaves) = true;
    return -1;
  };
  H5Pset_elink_cb(access, refuse, &leaves_file);
  // The last few chunks are kept, of any size, or a large one would be unpacked for every read.
  H5Pset_chunk_cache(access, 3, std::size_t{1} << 40, H5D_CHUNK_CACHE_W0_DEFAULT);
  Handle object(H5Oopen(parent, name.c_str(), access));
  if (leaves_file) {
    reject("{} is a link to another file; name that file instead", shown_name);
  }
  if (H5Iget_type(checked_read<hid_t>(object, shown_name)) != kind) {
    reject("{} is not a {}", shown_name, kind == H5I_GROUP ? "group" : "dataset");
  }
  return object;
}

Dataset::Content content_of(hid_t type) {
  using Content = Dataset::Content;
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_INTEGER && H5Tget_size(type) <= sizeof(std::uint64_t)) {
    return H5Tget_sign(type) == H5T_SGN_NONE ? Content::unsigned_integers
                                             : Content::signed_integers;
  }
  const bool booleans = kind == H5T_ENUM && H5Tget_nmembers(type) == 2; // as h5py stores them
  return kind == H5T_FLOAT || booleans ? Content::reals : Content::other;
}

/// Of an attribute or a dataset, which `read` stores whole as the type that it is given.
DatasetGroup::Note read_note(const Handle& type, const Handle& space,
                             FunctionRef<void(hid_t as, void* values)> read) {
  constexpr hssize_t most_integers = 8;
  constexpr std::size_t longest_text = 256;
  const hssize_t count = H5Sget_simple_extent_npoints(space);
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_INTEGER && count > 0 && count <= most_integers) {
    std::vector<std::int64_t> integers(count);
    read(H5T_NATIVE_INT64, integers.data());
    return integers;
  }
  if (kind != H5T_STRING || count != 1 || H5Tget_size(type) > longest_text) {
    return {};
  }
  if (H5Tis_variable_str(type) > 0) {
    char* letters = nullptr;
    read(Handle(H5Tget_native_type(type, H5T_DIR_DEFAULT)), static_cast<void*>(&letters));
    const std::unique_ptr<char, decltype(&H5free_memory)> owner(letters, H5free_memory);
    return letters != nullptr ? letters : "";
  }
  std::array<char, longest_text + 1> letters{};
  read(type, letters.data());
  std::string text(letters.data());
  text.erase(text.find_last_not_of(' ') + 1); // Fortran's padding
  return text;
}

class Hdf5Dataset final : public Dataset {
public:
  Hdf5Dataset(hid_t parent, const std::string& name, std::string shown_name)
      : name_(std::move(shown_name)) {
    const Session session;
    dataset_ = open_object(parent, name, H5I_DATASET, name_);
    storage_ = Handle(checked(H5Dget_create_plist(dataset_)));
    if (H5Pget_layout(storage_) == H5D_VIRTUAL || H5Pget_external_count(storage_) > 0) {
      reject("{} is virtual or has its values in another file; save it as a plain dataset", name_);
    }
    content_ = content_of(Handle(H5Dget_type(dataset_)));
    std::array<hsize_t, H5S_MAX_RANK> extents{};
    const Handle space(H5Dget_space(dataset_));
    const int rank = checked(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
    shape_.assign(extents.begin(), extents.begin() + rank);
  }

  Shape shape() const override { return shape_; }
  Content content() const override { return content_; }

  bool is_written() const override {
    const Session session;
    if (std::ranges::count(shape_, 0) > 0) {
      return true;
    }
    if (H5Pget_layout(storage_) != H5D_CHUNKED) {
      return H5Dget_storage_size(dataset_) > 0;
    }
    std::array<hsize_t, H5S_MAX_RANK> chunk{};
    checked(H5Pget_chunk(storage_, chunk.size(), chunk.data()));
    double needed = 1;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      needed *= divide_up<hsize_t>(shape_[axis], std::max<hsize_t>(chunk.at(axis), 1));
    }
    hsize_t written = 0;
    const Handle space(H5Dget_space(dataset_));
    checked(H5Dget_num_chunks(dataset_, space, &written));
    return static_cast<double>(written) >= needed;
  }

  void read_rows(std::int64_t first, std::int64_t count, double* values) const override {
    const Session session;
    if (content_ == Content::other) {
      reject("{} does not hold real numbers", name_);
    }
    if (count > 0) {
      read(select_rows(dataset_, shape_, first, count), H5T_NATIVE_DOUBLE, values);
    }
  }

  void read_integers(const Shape& start, const Shape& extents,
                     std::uint64_t* values) const override {
    const Session session;
    if (element_count(extents) > 0) {
      read(select_block(dataset_, start, extents),
           content_ == Content::signed_integers ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT64, values);
    }
  }

  DatasetGroup::Note as_note() const {
    const Session session;
    return read_note(Handle(H5Dget_type(dataset_)), Handle(H5Dget_space(dataset_)),
                     [&](hid_t as, void* values) {
                       checked(H5Dread(dataset_, as, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
                     });
  }

private:
  template <class T> T checked(T status) const { return checked_read(status, name_); }

  void read(const std::pair<Handle, Handle>& spaces, hid_t as, void* values) const {
    if (H5Dread(dataset_, as, spaces.first, spaces.second, H5P_DEFAULT, values) >= 0) {
      return;
    }
    std::string cause = last_cause();
    // For a filter that it lacks, HDF5 tells only of its search for plugins.
    for (int index = 0; index < H5Pget_nfilters(storage_); ++index) {
      std::array<char, 32> label{};
      const H5Z_filter_t filter = H5Pget_filter2(storage_, index, nullptr, nullptr, nullptr,
                                                 label.size() - 1, label.data(), nullptr);
      if (H5Zfilter_avail(filter) <= 0) {
        cause = fmt::format("this HDF5 library lacks the filter {}; save it with gzip",
                            excerpt(label.data()));
      }
    }
    reject("cannot read {}: {}", name_, cause);
  }

  std::string name_;
  Handle dataset_;
  Handle storage_; // how it was created
  Content content_ = Content::other;
  Shape shape_;
};

class Hdf5Group final : public DatasetGroup {
public:
  Hdf5Group(const std::string& path, const std::string& group) : name_(path + ':' + group) {
    const Session session;
    group_ = open_object(open_file(path), group, H5I_GROUP, name_);
    if (!name_.ends_with('/')) {
      name_ += '/';
    }
  }

  std::vector<std::string> members() const override {
    const Session session;
    std::vector<std::string> names;
    const auto list = [](hid_t, const char* name, const H5L_info_t*, void* all) -> herr_t {
      static_cast<std::vector<std::string>*>(all)->emplace_back(name);
      return 0;
    };
    checked_read(H5Literate(group_, H5_INDEX_NAME, H5_ITER_INC, nullptr, list, &names), name_);
    for (std::string& name : names) {
      name += has_group(name) ? "/" : "";
    }
    return names;
  }

  std::unique_ptr<Dataset> open(const std::string& dataset) const override {
    return std::make_unique<Hdf5Dataset>(group_, dataset, name_ + dataset);
  }

  std::vector<Note> notes(const std::string& name) const override {
    const Session session;
    std::vector<Note> found;
    if (checked_read(H5Aexists(group_, name.c_str()), name_) > 0) {
      const Handle attribute(checked_read(H5Aopen(group_, name.c_str(), H5P_DEFAULT), name_));
      found.push_back(read_note(
          Handle(H5Aget_type(attribute)), Handle(H5Aget_space(attribute)),
          [&](hid_t as, void* values) { checked_read(H5Aread(attribute, as, values), name_); }));
    }
    if (checked_read(H5Lexists(group_, name.c_str(), H5P_DEFAULT), name_) > 0 && !has_group(name)) {
      found.push_back(Hdf5Dataset(group_, name, name_ + name).as_note());
    }
    return found;
  }

private:
  /// A link that cannot be followed passes for a dataset, so that it is an error only if it is
  /// used.
  bool has_group(const std::string& name) const {
    try {
      open_object(group_, name, H5I_GROUP, name);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  std::string name_;
  Handle group_;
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
    shape_ = shape;
    if (element == Element::text) {
      text_type_ = Handle(checked(H5Tcopy(H5T_C_S1)));
      checked(H5Tset_size(text_type_, shape_.back()));
      checked(H5Tset_strpad(text_type_, H5T_STR_NULLPAD));
      checked(H5Tset_cset(text_type_, H5T_CSET_UTF8));
      shape_.pop_back();
    }
    type_ =
        element == Element::text ? hid_t{text_type_} : types.at(static_cast<std::size_t>(element));
    rows_written_ = 0;
    const std::vector<hsize_t> extents(shape_.begin(), shape_.end());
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
  Handle text_type_;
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
    const Session session;
    return std::make_unique<Hdf5Dataset>(open_file(path), dataset, path + ':' + dataset);
  }

  std::unique_ptr<DatasetGroup> open_group(const std::string& path,
                                           const std::string& group) const override {
    return std::make_unique<Hdf5Group>(path, group);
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
