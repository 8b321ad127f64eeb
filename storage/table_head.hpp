#pragma once

#include "storage/table_reader.hpp"

namespace tiga::storage {

/// What stands at the top of a table that does not declare its own form: comments, perhaps a
/// header, and the first row. A header is a line of names in which nothing is a number.
struct TableHead {
  struct Comment {
    std::string text;
    std::int64_t line;
  };

  std::vector<Comment> comments;  ///< The first few.
  std::vector<std::string> names; ///< Empty without a header.
  std::int64_t header_line = 0;
  std::vector<std::string> first_row; ///< Empty if there is no row.
  Table table;                        ///< With every column ignored.

  std::string_view separator_name() const;

  /// In a table with a row for each vertex: the column that is named as its id, or else the first.
  std::size_t id_column() const;
};

TableHead read_head(TextSource& source);

} // namespace tiga::storage
