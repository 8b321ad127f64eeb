#pragma once

#include "storage/table_head.hpp"

namespace tiga::storage {

/// Positions of columns, from 0.
struct EdgeColumns {
  std::size_t source = 0;
  std::size_t destination = 1;
  std::optional<std::size_t> weight;
};

/// The `wanted` columns, or else those that the header names, or else the first two or three.
EdgeColumns choose_columns(const TextSource& source, const TableHead& head,
                           const std::vector<std::string>& wanted);

/// Whether `wanted` or the usual names are among those of what looks like a header.
bool names_columns(const TableHead& head, const std::vector<std::string>& wanted);

} // namespace tiga::storage
