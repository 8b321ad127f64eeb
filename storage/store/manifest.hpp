#pragma once

// The manifest of a store. docs/storage.md has the format.

#include <array>
#include <map>

#include "storage/store/array_type.hpp"
#include "tiga/read_options.hpp"

namespace tiga::storage {

enum class FieldRole : std::uint8_t { src, dst, edge };

inline constexpr std::array<std::string_view, 3> field_role_names{"src", "dst", "edge"};

namespace store_files {
inline constexpr const char* manifest = "manifest.json";
inline constexpr const char* checksums = "checksums.bin";
inline constexpr const char* row_starts = "row_ptr.bin";
inline constexpr const char* columns = "col_idx.bin";
inline constexpr const char* edge_ids = "edge_ids.bin";
inline constexpr const char* ids = "ids.bin";
inline constexpr const char* names = "names.bin";
inline constexpr const char* name_starts = "name_ptr.bin";
} // namespace store_files

struct Manifest {
  struct Field {
    FieldRole role;
    std::string name;
    ArrayType type;
    std::string file;
  };

  std::int64_t sources = 0;
  std::int64_t destinations = 0;
  std::int64_t edges = 0;
  DType index_dtype = DType::int32; ///< Of the columns.
  bool has_wide_starts = false;     ///< Whether the row starts are int64 whatever those are.
  std::vector<Field> fields = {};

  // Only stores with checksums have the rest.
  std::uint64_t first_id = 0;
  bool order_is_open = false; ///< Whether the graph refuses edge fields that it did not store.
  std::string description = {};
  std::int64_t prepared_version = 0;
  std::map<std::string, std::int64_t> file_bytes = {}; ///< In the order of their checksums.
  std::string checksum_of_checksums = {};

  std::int64_t extent(FieldRole role) const {
    return std::array{sources, destinations, edges}.at(static_cast<std::size_t>(role));
  }
};

inline constexpr std::int64_t longest_manifest = 16 << 20;

/// It throws an input error for anything that can be told wrong without the other files.
Manifest parse_manifest(std::string_view text);

std::string print_manifest(const Manifest& manifest);

/// Throws an input error unless `field` can be added.
void check_field(const Manifest& manifest, const Manifest::Field& field);

} // namespace tiga::storage
