#include "storage/store/store.hpp"

#include <filesystem>
#include <numeric>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "storage/shared_file.hpp"
#include "storage/store/checked_file.hpp"
#include "storage/store/prepared_layout.hpp"

namespace tiga::storage {
namespace {

namespace fs = std::filesystem;

/// Numbers that are stored as `From`, and must be below `limit`.
template <class From>
Buffer numbers_below(std::int64_t limit, const Buffer& file, const std::string& what) {
  return converted<std::uint32_t, From>(
      file, [=](std::int64_t, const Array<From>& given, std::uint32_t* to) {
        From largest = 0;
        for (const From number : given) {
          largest = std::max(largest, number);
          *to++ = static_cast<std::uint32_t>(number);
        }
        if (std::cmp_greater_equal(largest, limit)) {
          reject("{} has {}, but may have only 0 to {}", what,
                 static_cast<std::make_signed_t<From>>(largest), limit - 1);
        }
      });
}

std::size_t start_bytes(const Manifest& manifest) {
  return manifest.has_wide_starts ? sizeof(std::int64_t) : size_of(manifest.index_dtype);
}

class Folder {
public:
  explicit Folder(const std::string& path) : path_(path) {}

  bool has(const std::string& file) const {
    std::error_code ignored;
    return fs::exists(path_ / file, ignored);
  }

  std::shared_ptr<const File> open(const std::string& file) const {
    std::error_code ignored;
    const fs::path within =
        fs::canonical(path_ / file, ignored).lexically_relative(fs::canonical(path_, ignored));
    if (has(file) && (within.empty() || *within.begin() == ".." ||
                      !fs::is_regular_file(path_ / file, ignored))) {
      reject("{} is not a plain file inside the store", (path_ / file).string());
    }
    return std::make_shared<File>(path_ / file);
  }

  Buffer unchecked(const std::string& name) const {
    const std::shared_ptr<const File> file = open(name);
    return file_buffer(file, file->size().value_or(0));
  }

private:
  fs::path path_;
};

Manifest read_manifest(const Folder& folder, const std::string& path) {
  const Buffer file = folder.unchecked(store_files::manifest);
  try {
    if (file.size() > longest_manifest) {
      reject("it is longer than {} bytes", longest_manifest);
    }
    const Array<char> text = read_array<char>(file);
    return parse_manifest({text.data(), file.size()});
  } catch (const Error& error) {
    reject("the manifest of {} is damaged: {}", path, error.what());
  }
}

void open_without_checksums(const Folder& folder, Store& store) {
  for (const char* file :
       {store_files::checksums, store_files::ids, store_files::edge_ids, store_files::names}) {
    if (folder.has(file)) {
      reject("{} is damaged: it has {}, but its manifest has no checksum", store.name, file);
    }
  }
  for (const char* file : {store_files::row_starts, store_files::columns}) {
    store.files[file] = folder.unchecked(file);
  }
  for (const Manifest::Field& field : store.manifest.fields) {
    store.files[field.file] = folder.unchecked(field.file);
  }
}

void open_with_checksums(const Folder& folder, Store& store) {
  const Buffer sums = folder.unchecked(store_files::checksums);
  if (hexadecimal(chained_checksum(sums)) != store.manifest.checksum_of_checksums) {
    reject("{} is damaged: {} does not match its checksum", store.name, store_files::checksums);
  }
  std::size_t offset = 0;
  for (const auto& [name, size] : store.manifest.file_bytes) {
    const std::size_t sum_bytes =
        divide_up<std::size_t>(size, checked_block_bytes) * sizeof(std::uint64_t);
    offset += sum_bytes;
    if (offset > sums.size()) {
      reject("{} is damaged: {} is too short", store.name, store_files::checksums);
    }
    if (is_of_prepared_layout(name) && !folder.has(name)) {
      continue;
    }
    const std::shared_ptr<const File> file = folder.open(name);
    if (file->size() == size) {
      store.files[name] = checked_buffer(file, size, sums.slice(offset - sum_bytes, sum_bytes));
    } else if (!is_of_prepared_layout(name)) {
      reject("{} is damaged: it has {} bytes, and should have {}", file->path(),
             file->size().value_or(0), size);
    }
  }
}

} // namespace

void Store::check() const {
  const auto require = [&](const std::string& file, std::size_t bytes) {
    if (!files.contains(file) || files.at(file).size() != bytes) {
      reject("{} is damaged: by its manifest, {} should have {} bytes", name, excerpt(file), bytes);
    }
  };
  require(store_files::row_starts, (manifest.destinations + 1) * start_bytes(manifest));
  require(store_files::columns, manifest.edges * size_of(manifest.index_dtype));
  for (const Manifest::Field& field : manifest.fields) {
    require(field.file, field.type.bytes());
  }
  const std::size_t vertices = std::max(manifest.sources, manifest.destinations);
  if (files.contains(store_files::ids)) {
    require(store_files::ids, vertices * sizeof(std::uint64_t));
  }
  if (files.contains(store_files::names)) {
    require(store_files::name_starts, (vertices + 1) * sizeof(std::int64_t));
  }
  if (files.contains(store_files::edge_ids)) {
    require(store_files::edge_ids, manifest.edges * sizeof(std::uint32_t));
  }
  if (read_array<std::int64_t>(row_starts(), 0, 1)[0] != 0 ||
      read_array<std::int64_t>(row_starts(), manifest.destinations, 1)[0] != manifest.edges) {
    reject("{} is damaged: its row_ptr must go from 0 to {}", name, manifest.edges);
  }
}

std::string Store::sample() const {
  std::string sample = fmt::format("{} {}", manifest.first_id, manifest.checksum_of_checksums);
  for (const auto& [path, file] : files) {
    if (!is_of_prepared_layout(path) && manifest.checksum_of_checksums.empty()) {
      sample += sample_of(
          static_cast<std::int64_t>(file.size()), [&](std::span<char> bytes, std::int64_t offset) {
            read_bytes(std::as_writable_bytes(bytes), file.slice(offset, bytes.size()));
          });
    }
  }
  return sample;
}

Buffer Store::row_starts() const {
  const Buffer& file = files.at(store_files::row_starts);
  return start_bytes(manifest) == sizeof(std::int64_t)
             ? file
             : cast_view<std::int64_t, std::int32_t>(file);
}

graph::StoredRows Store::rows(std::int64_t first, std::int64_t end) const {
  graph::StoredRows rows{.name = name, .rows = end - first, .all_sources = manifest.sources};
  rows.row_starts =
      row_starts().slice(first * sizeof(std::int64_t), (rows.rows + 1) * sizeof(std::int64_t));
  rows.first_edge = read_array<std::int64_t>(rows.row_starts, 0, 1)[0];
  const std::int64_t end_edge = read_array<std::int64_t>(rows.row_starts, rows.rows, 1)[0];
  if (rows.first_edge < 0 || end_edge < rows.first_edge || end_edge > manifest.edges) {
    reject("{} is damaged: its row_ptr does not ascend", name);
  }
  rows.edges = end_edge - rows.first_edge;
  const auto below = manifest.index_dtype == DType::int32 ? numbers_below<std::uint32_t>
                                                          : numbers_below<std::uint64_t>;
  rows.sources =
      below(manifest.sources, files.at(store_files::columns), name + " is damaged: its col_idx");
  if (files.contains(store_files::edge_ids)) {
    rows.edge_ids = numbers_below<std::uint32_t>(manifest.edges, files.at(store_files::edge_ids),
                                                 name + " is damaged: its edge_ids");
  }
  if (const std::optional<PreparedLayout> layout = prepared_layout(*this)) {
    rows.out_degrees = layout->out_degrees;
    rows.source_order = numbers_below<std::uint32_t>(manifest.sources, layout->source_order,
                                                     name + " is damaged: its prepared layout");
    rows.sorted_sources = layout->sorted_sources;
  }
  return rows;
}

Array<std::uint64_t> Store::ids(std::int64_t first, std::int64_t end) const {
  const std::size_t bytes = (end - first) * sizeof(std::uint64_t);
  const Array<std::uint64_t> ids(
      charged(Tier::ram, bytes, [&] { return Buffer::allocate(bytes); }));
  if (!files.contains(store_files::ids)) {
    std::iota(ids.begin(), ids.end(), manifest.first_id + first);
    return ids;
  }
  read_bytes({ids.buffer().data(), bytes},
             files.at(store_files::ids).slice(first * sizeof(std::uint64_t), bytes));
  if (std::ranges::adjacent_find(ids, std::greater_equal()) != ids.end()) {
    reject("{} is damaged: its ids do not ascend", name);
  }
  return ids;
}

std::optional<VertexNames> Store::names() const {
  if (!files.contains(store_files::names)) {
    return std::nullopt;
  }
  VertexNames names{read_array<std::int64_t>(files.at(store_files::name_starts)),
                    read_array<char>(files.at(store_files::names))};
  if (names.starts[0] != 0 || names.starts.back() != names.text.size() ||
      !std::ranges::is_sorted(names.starts) || manifest.first_id != 0 ||
      files.contains(store_files::ids)) {
    reject("{} is damaged: its names do not fit its vertices", name);
  }
  return names;
}

std::vector<StoredField> Store::fields() const {
  std::vector<StoredField> all;
  all.reserve(manifest.fields.size());
  for (const Manifest::Field& field : manifest.fields) {
    all.push_back(
        {field.role, field.name, field.type.view(files.at(field.file)), field.type.is_complex});
  }
  return all;
}

bool names_a_store(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

Store open_store(const std::string& path) {
  const Folder folder(path);
  if (!folder.has(store_files::manifest)) {
    reject("{} is not a store: it must be a directory with a {}", path, store_files::manifest);
  }
  Store store{path, read_manifest(folder, path), {}};
  (store.manifest.checksum_of_checksums.empty() ? open_without_checksums
                                                : open_with_checksums)(folder, store);
  store.check();
  return store;
}

} // namespace tiga::storage
