#include "storage/store/draft.hpp"

#include <cstdio>
#include <filesystem>
#include <set>

#include <fcntl.h>

#include "base/fail.hpp"
#include "device/memory.hpp"
#include "storage/store/checked_file.hpp"

namespace tiga::storage {
namespace {

namespace fs = std::filesystem;

void make_folder(const fs::path& folder, const std::string& store) {
  if (std::error_code error; !fs::create_directories(folder, error) && error) {
    throw Error(error == std::errc::no_space_on_device ? ErrorKind::failure : ErrorKind::input,
                fmt::format("cannot write {}: {}", store, error.message()));
  }
}

} // namespace

Draft::Draft(std::string path) : path_(std::move(path)) {
  while (path_.size() > 1 && path_.ends_with('/')) {
    path_.pop_back();
  }
  store.name = path_;
  if (path_.empty()) {
    return;
  }
  if (std::error_code ignored; fs::exists(fs::symlink_status(path_, ignored))) {
    reject("cannot write {}: it exists, and a store is never overwritten", path_);
  }
  folder_ = fs::absolute(hidden_sibling(path_));
  make_folder(folder_, path_);
}

Draft::~Draft() {
  if (std::error_code ignored; !folder_.empty()) {
    fs::remove_all(folder_, ignored);
  }
}

Buffer Draft::add(const std::string& name, std::size_t size) {
  if (path_.empty()) {
    return store.files[name] = scratch_buffer(size);
  }
  const fs::path place = fs::path(folder_) / name;
  make_folder(place.parent_path(), path_);
  const int descriptor = open(place.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) {
    fail("cannot write {}/{}: {}", path_, name, system_message(errno));
  }
  open_.push_back(std::make_shared<File>(descriptor, path_ + '/' + name));
  return store.files[name] = file_buffer(open_.back(), size);
}

void Draft::add_copy(const std::string& name, const Buffer& content) {
  device::copy(add(name, content.size()), content);
}

void Draft::add_rows_of(const Store& other) {
  const Manifest& given = other.manifest;
  store.manifest = {given.sources,     given.destinations,    given.edges,
                    given.index_dtype, given.has_wide_starts, {},
                    given.first_id,    given.order_is_open,   given.description};
  using namespace store_files;
  for (const char* file : {row_starts, columns, edge_ids, ids, names, name_starts}) {
    if (other.files.contains(file)) {
      add_copy(file, other.files.at(file));
    }
  }
}

void Draft::add_rows_of(const graph::Csr& csr, DType index_dtype) {
  store.manifest = {csr.owned_sources, csr.rows(), csr.edges(), index_dtype};
  const Buffer& starts = csr.row_starts.buffer();
  const Buffer& sources = csr.sources.buffer();
  const bool is_wide = index_dtype == DType::int64;
  add_copy(store_files::row_starts,
           is_wide ? starts : cast_view<std::int32_t, std::int64_t>(starts));
  add_copy(store_files::columns,
           is_wide ? cast_view<std::int64_t, std::uint32_t>(sources) : sources);
  if (!csr.edge_ids.empty()) {
    add_copy(store_files::edge_ids, csr.edge_ids.buffer());
  }
}

void Draft::add_ids(const Array<std::uint64_t>& ids, const VertexNames* names) {
  if (names != nullptr) {
    add_copy(store_files::names, names->text.buffer());
    add_copy(store_files::name_starts, names->starts.buffer());
  } else if (!ids.empty() && std::cmp_less(ids.back() - ids[0], ids.size()) &&
             ids[0] < std::uint64_t{1} << 53) {
    store.manifest.first_id = ids[0];
  } else if (!ids.empty()) {
    add_copy(store_files::ids, ids.buffer());
  }
}

Buffer Draft::add_field(FieldRole role, const std::string& name, const ArrayType& type) {
  const Manifest::Field field{
      role, name, type,
      fmt::format("fields/{}.{}.bin", field_role_names.at(static_cast<std::size_t>(role)), name)};
  check_field(store.manifest, field);
  store.manifest.fields.push_back(field);
  return add(field.file, type.bytes());
}

void Draft::add_field(const StoredField& field) {
  const auto is_same = [&](const Manifest::Field& other) {
    return other.role == field.role && other.name == field.name;
  };
  if (std::ranges::none_of(store.manifest.fields, is_same)) {
    const Tensor& values = field.values;
    device::copy(
        add_field(field.role, field.name, {values.dtype(), values.shape(), field.is_complex}),
        values.buffer());
  }
}

void Draft::commit() {
  store.check();
  Manifest& manifest = store.manifest;
  std::vector<std::uint64_t> sums;
  std::set<fs::path> folders{folder_};
  for (const auto& [name, file] : store.files) {
    manifest.file_bytes[name] = static_cast<std::int64_t>(file.size());
    std::ranges::copy(block_checksums(file), std::back_inserter(sums));
    folders.insert((fs::path(folder_) / name).parent_path());
  }
  const Buffer all_sums = Array<std::uint64_t>::copy_of(sums).buffer();
  manifest.checksum_of_checksums = hexadecimal(chained_checksum(all_sums));
  add_copy(store_files::checksums, all_sums);
  const std::string text = print_manifest(manifest);
  add_copy(store_files::manifest, Buffer::copy_of(text.data(), text.size()));
  for (const std::shared_ptr<const File>& file : open_) {
    file->sync();
  }
  for (const fs::path& folder : folders) {
    sync_folder(folder);
  }
  // It fails on anything but an empty folder that has appeared meanwhile.
  if (std::rename(folder_.c_str(), path_.c_str()) != 0) {
    fail("cannot write {}: {}", path_, system_message(errno));
  }
  sync_folder(fs::path(std::exchange(folder_, {})).parent_path());
}

} // namespace tiga::storage
