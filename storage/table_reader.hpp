#pragma once

#include <limits>

#include "storage/text_source.hpp"
#include "tiga/progress.hpp"

namespace tiga::storage {

class LineScanner;
class NameTable;

struct Column {
  enum class Role : std::uint8_t { id, number, checked_number, keyword, ignored };

  Role role = Role::ignored;
  std::string label = {}; ///< What a message calls it, or the keyword.
  std::uint64_t lowest = 0;
  std::uint64_t highest = std::numeric_limits<std::uint64_t>::max();
  bool may_be_name = false; ///< Whether a message should suggest --names.
};

/// The data lines of a text file, each of which has the same columns.
struct Table {
  TextPosition start;
  char separator = ' ';
  std::vector<Column> columns;
  char comment_letter = 0; ///< Lines that start with it are comments too.
  /// Whether a line, even a blank one, is instead a list of any number of the one id column.
  bool has_lists = false;
  /// With it the id columns hold names, and the rows get their numbers in it.
  NameTable* names = nullptr;
  bool numbers_are_names = false; ///< Otherwise a number among names is an error.
};

/// One rank's rows from one round.
struct Rows {
  std::int64_t first = 0; ///< How many rows of the file come before them.
  std::int64_t count = 0;
  std::vector<IndexArray> ids; ///< One for each id column.
  Array<double> numbers;       ///< The number columns, row by row.
  std::vector<std::int64_t> list_lengths = {};
};

/// Reads a table on all ranks and threads. The text is cut into blocks of bytes, and each round
/// gives the next block to each rank in turn, so rounds follow the order of graph::EdgeList.
class TableReader {
public:
  /// 8 MiB, or less in a small budget.
  static std::int64_t usual_block_bytes();

  TableReader(comm::Communicator& comm, TextSource& source, Table table, Progress progress = {},
              std::int64_t block_bytes = usual_block_bytes());

  /// Collective. The next round, or nothing after the last. The first bad line of the file is an
  /// error on every rank.
  std::optional<Rows> next();

  /// The line of each row that next() returned last.
  Array<std::int64_t> lines() const;

  /// For a header that announces how many rows there are, which it calls `what`. The first checks
  /// what next() returned last, and the second is for the end.
  void refuse_more_than(std::int64_t announced, const Rows& rows, std::string_view what) const;
  void refuse_fewer_than(std::int64_t announced, std::string_view what) const;

  /// The rows that all ranks have read so far, and the last line.
  std::int64_t total_rows() const { return total_rows_; }
  std::int64_t last_line() const { return next_line_ - 1; }

private:
  struct Piece {
    std::string_view text;
    Array<std::uint64_t> ids; // row by row
    Array<double> numbers;
    std::vector<std::int64_t> list_lengths;
    std::string names; // each with a line feed
    std::uint64_t id_bits = 0;
    std::int64_t ids_per_column = 0;
    std::int64_t rows = 0;
    std::int64_t lines = 0;
    std::string problem; // on the line after those
  };

  void read_block();
  bool start_row(LineScanner& scanner) const;
  void parse(Piece& piece) const;
  void parse_lists(Piece& piece) const;
  std::string take_name(LineScanner& scanner, const Column& column, Piece& piece) const;
  void number_names(Piece& piece) const;
  Rows join(std::int64_t first, std::int64_t count) const;

  comm::Communicator& comm_;
  TextSource& source_;
  Table table_;
  Progress progress_;
  std::int64_t block_bytes_;
  std::int64_t id_columns_;
  std::int64_t number_columns_;

  std::int64_t round_ = 0;
  bool finished_ = false;
  std::int64_t total_rows_ = 0;
  std::int64_t next_line_;

  std::string_view block_;
  std::int64_t block_line_ = 0;
  bool saw_end_ = false;
  bool line_too_long_ = false;
  std::vector<Piece> pieces_;
};

} // namespace tiga::storage
