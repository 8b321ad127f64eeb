#include "storage/store/manifest.hpp"

#include <filesystem>

#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/names.hpp"
#include "graph/id_index.hpp"

namespace tiga::storage {
namespace {

constexpr std::array<std::string_view, 3> formats{"tiga.gfg.csr.v1", "tiga.gfg.csr.v2",
                                                  "tiga.gfg.csr.v3"};
constexpr std::size_t most_fields = 256;

std::string checksum_of_keys(Json manifest) {
  manifest.erase("checksum");
  return hexadecimal(hash_of(manifest.dump()));
}

void check_inside(const std::string& file) {
  const std::filesystem::path path(file);
  if (file.empty() || file.find('\0') != std::string::npos || path.is_absolute() ||
      std::ranges::find(path, "..") != path.end()) {
    reject("the file {} is not inside the store", excerpt(file));
  }
}

void read_fields(const Json& entries, Manifest& manifest) {
  if (!entries.is_array()) {
    reject("fields must be a list");
  }
  for (const Json& entry : entries) {
    const auto role = enumerator_named<FieldRole>(field_role_names, text_in(entry, "role"));
    if (!role) {
      reject("the role of a field must be src, dst or edge");
    }
    const Manifest::Field field{*role, text_in(entry, "name"), type_in(entry),
                                text_in(entry, "file")};
    check_field(manifest, field);
    manifest.fields.push_back(field);
  }
}

void read_further_keys(const Json& all, Manifest& manifest) {
  if (all["checksum"] != checksum_of_keys(all)) {
    reject("it does not match its checksum");
  }
  const Json files = all.value("file_bytes", Json());
  if (!files.is_object()) {
    reject("file_bytes must be an object");
  }
  for (const auto& file : files.items()) {
    check_inside(file.key());
    manifest.file_bytes[file.key()] = count_in(files, file.key());
  }
  manifest.checksum_of_checksums = text_in(all, "checksum_of_checksums");
  manifest.first_id = count_in(all, "first_id");
  manifest.order_is_open = all.value("edge_order_is_open", Json()) == true;
  manifest.description = text_in(all, "made_from");
  manifest.prepared_version = count_in(all, "prepared_version");
}

} // namespace

void check_field(const Manifest& manifest, const Manifest::Field& field) {
  const std::string& name = field.name;
  if (name.empty() || name.size() > 200 || name[0] == '.' ||
      name.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos) {
    reject("{} cannot name a field: a name has 1 to 200 bytes, no slash or backslash, and no dot "
           "at its start",
           excerpt(name));
  }
  const Shape shape = stored_shape(field.type);
  if (shape.empty() || shape[0] != manifest.extent(field.role)) {
    reject("the field {} has the shape {}, but must have {} rows", excerpt(name), shape,
           manifest.extent(field.role));
  }
  const auto is_same = [&](const Manifest::Field& other) {
    return other.role == field.role && other.name == name;
  };
  if (std::ranges::any_of(manifest.fields, is_same)) {
    reject("the field {} is there twice", excerpt(name));
  }
  if (manifest.fields.size() == most_fields) {
    reject("a store has at most {} fields", most_fields);
  }
  check_inside(field.file);
}

Manifest parse_manifest(std::string_view text) {
  const Json all = parse_object(text);
  Manifest manifest;
  if (all.contains("checksum")) {
    read_further_keys(all, manifest);
  } else if (all.contains("file_bytes")) {
    reject("it has lost its checksum");
  }
  const std::string format = text_in(all, "format");
  if (std::ranges::find(formats, format) == formats.end()) {
    reject("the format {} is unknown; this version reads {}", excerpt(format),
           fmt::join(formats, ", "));
  }
  manifest.has_wide_starts = format == formats[2];
  manifest.sources = count_in(all, "num_src");
  manifest.destinations = count_in(all, "num_dst");
  manifest.edges = count_in(all, "num_edges");
  if (std::max(manifest.sources, manifest.destinations) > graph::max_local_vertices) {
    reject("a store has at most {} vertices", graph::max_local_vertices);
  }
  const std::string index = text_in(all, "index_dtype");
  if (index != "int32" && index != "int64") {
    reject("index_dtype must be int32 or int64");
  }
  manifest.index_dtype = index == "int32" ? DType::int32 : DType::int64;
  read_fields(all.value("fields", Json::array()), manifest);
  return manifest;
}

std::string print_manifest(const Manifest& manifest) {
  const std::size_t usual_format = manifest.fields.empty() ? 0 : 1;
  Json all{{"format", formats.at(manifest.has_wide_starts ? 2 : usual_format)},
           {"num_src", manifest.sources},
           {"num_dst", manifest.destinations},
           {"num_edges", manifest.edges},
           {"index_dtype", name_of(manifest.index_dtype)},
           {"sorted_by_dst", true},
           {"first_id", manifest.first_id},
           {"edge_order_is_open", manifest.order_is_open},
           {"made_from", manifest.description},
           {"prepared_version", manifest.prepared_version},
           {"file_bytes", manifest.file_bytes},
           {"checksum_of_checksums", manifest.checksum_of_checksums}};
  std::multimap<FieldRole, Manifest::Field> by_role;
  for (const Manifest::Field& field : manifest.fields) {
    by_role.emplace(field.role, field);
  }
  for (const auto& [role, field] : by_role) {
    all["fields"].push_back({{"role", field_role_names.at(static_cast<std::size_t>(role))},
                             {"name", field.name},
                             {"shape", stored_shape(field.type)},
                             {"dtype", dtype_name(field.type)},
                             {"file", field.file}});
  }
  try {
    all["checksum"] = checksum_of_keys(all);
  } catch (const Json::type_error&) {
    reject("the name of a field is not UTF-8");
  }
  return all.dump(2) + '\n';
}

} // namespace tiga::storage
