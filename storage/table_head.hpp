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

  TextPosition top;          ///< Of the file.
  TextPosition below_header; ///< Or the top, without one.

  std::string_view separator_name() const;

  /// Takes the line that looked like a header for the first row.
  void drop_header();

  /// Makes the ids of `table` names. It then starts above any comments, which could be rows.
  void expect_names(NameTable& numbers, bool numbers_are_names);

  /// The same for a table with a row for each vertex. A single name on its first line is a header
  /// only if it is "id" or the like.
  void expect_named_vertices(NameTable& numbers);

  /// In a table with a row for each vertex: the column that is named as its id, or else the first.
  std::size_t id_column() const;
};

/// `has_header` overrides what the first line looks like.
TableHead read_head(TextSource& source, std::optional<bool> has_header = {});

} // namespace tiga::storage
