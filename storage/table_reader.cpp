#include "storage/table_reader.hpp"

#include <numeric>

#include "base/budget.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "comm/collectives.hpp"
#include "storage/line_scanner.hpp"
#include "storage/vertex_names.hpp"

namespace tiga::storage {
namespace {

using Role = Column::Role;

constexpr std::int64_t piece_bytes = 1 << 18;
constexpr std::size_t npos = std::string_view::npos;

bool takes_any_id(const Column& column) {
  return column.role == Role::id && column.lowest == 0 && column.highest == Column().highest;
}

std::string bad_field(const Column& column, std::string_view field) {
  if (field.empty()) {
    return fmt::format("the {} is missing", column.label);
  }
  const bool could_be_name = column.may_be_name && is_name(field);
  return fmt::format("the {} is {}, which is not {}{}", column.label, excerpt(field),
                     column.role == Role::id ? "an integer from 0 to 2^64 - 1" : "a number",
                     could_be_name ? "; if numbers and names are mixed, give --names" : "");
}

std::string out_of_range(const Column& column, std::uint64_t id) {
  return fmt::format("the {} is {}, but must be from {} to {}", column.label, id, column.lowest,
                     column.highest);
}

std::string wrong_length(std::size_t expected, std::string_view found) {
  return fmt::format("expected {} column{}, but found {}", expected, expected == 1 ? "" : "s",
                     found);
}

} // namespace

std::int64_t TableReader::usual_block_bytes() {
  return static_cast<std::int64_t>(
      std::clamp<std::size_t>(limit_of(Tier::ram) / 128, 1 << 16, 8 << 20));
}

TableReader::TableReader(comm::Communicator& comm, TextSource& source, Table table,
                         Progress progress, std::int64_t block_bytes)
    : comm_(comm), source_(source), table_(std::move(table)), progress_(std::move(progress)),
      block_bytes_(block_bytes),
      id_columns_(std::ranges::count(table_.columns, Role::id, &Column::role)),
      number_columns_(std::ranges::count(table_.columns, Role::number, &Column::role)),
      next_line_(table_.start.line) {
  if (const std::optional<std::int64_t> size = source.size()) {
    // Equal blocks, so that no rank idles in the last round.
    const std::int64_t share =
        divide_up(std::max<std::int64_t>(*size - table_.start.offset, 0) + 1, comm.size());
    block_bytes_ = divide_up(share, divide_up(share, block_bytes));
  }
}

/// A block has the lines that start in its range of bytes.
void TableReader::read_block() {
  const std::int64_t index = (round_ * comm_.size()) + comm_.rank();
  // The byte before the range says whether a line starts with it.
  const std::int64_t before = index == 0 ? 0 : 1;
  const std::int64_t offset = table_.start.offset + (index * block_bytes_) - before;
  const auto range = static_cast<std::size_t>(block_bytes_ + before);
  std::string_view text;
  std::size_t end = npos;
  for (const std::int64_t overhang : {std::int64_t{4096}, longest_line}) {
    if (end == npos) {
      text = source_.window(offset, block_bytes_ + before + overhang);
      end = text.size() < range ? text.size() : next_line_start(text, range - 1, source_.ended());
    }
  }
  saw_end_ = source_.ended() && text.size() <= range;
  const std::size_t begin = before == 0 ? 0 : next_line_start(text, 0, source_.ended());
  line_too_long_ = end == npos && begin < range;
  if (line_too_long_) {
    end = text.find_last_of("\r\n", range - 1) + 1;
  }
  block_ = begin < range && begin < end ? text.substr(begin, end - begin) : "";
}

inline bool TableReader::start_row(LineScanner& scanner) const {
  if (table_.has_lists) {
    return scanner.start_list();
  }
  if (table_.names != nullptr) {
    return scanner.start_row_of_names(table_.columns.size());
  }
  for (; scanner.start_row(); scanner.finish_line()) {
    if (table_.comment_letter == 0 || scanner.letter() != table_.comment_letter) {
      return true;
    }
  }
  return false;
}

void TableReader::parse_lists(Piece& piece) const {
  piece.ids = Array<std::uint64_t>((std::ssize(piece.text) / 2) + 1);
  piece.list_lengths.clear();
  piece.ids_per_column = 0;
  LineScanner scanner(piece.text, blanks);
  for (; start_row(scanner); scanner.finish_line()) {
    std::int64_t& length = piece.list_lengths.emplace_back();
    for (bool more = !is_line_end(scanner.letter()); more; more = scanner.next_field(), ++length) {
      const std::optional<std::uint64_t> id = scanner.id();
      if (!id) {
        piece.problem = bad_field(table_.columns[0], scanner.field());
        piece.lines = scanner.lines();
        return;
      }
      piece.id_bits |= piece.ids[piece.ids_per_column++] = *id;
    }
  }
  piece.rows = std::ssize(piece.list_lengths);
  piece.lines = scanner.lines();
}

/// Returns the problem with it, if there is one.
std::string TableReader::take_name(LineScanner& scanner, const Column& column, Piece& piece) const {
  const char first = scanner.letter();
  const std::string_view name = scanner.field();
  if (name.empty()) {
    return bad_field(column, name);
  }
  if (!table_.numbers_are_names && !is_name(name)) {
    return fmt::format(
        "the {} is the number {}, but the ids above it are names. If they are a title, start it "
        "with #; if all ids are names, give --names",
        column.label, excerpt(name));
  }
  if (&column == table_.columns.data() && first == name[0] &&
      (first == '#' || first == '%' || name.starts_with("//"))) {
    return fmt::format("{} could start a comment or be a name; put a space after the mark of a "
                       "comment, or quotes around a name",
                       excerpt(name));
  }
  const bool is_quoted = (first == '"' || first == '\'') && *std::to_address(name.end()) == first;
  if (first == '"' && !is_quoted) {
    return fmt::format("the quotes of {} do not enclose the {}", excerpt(name), column.label);
  }
  for (std::size_t at = 0; at < name.size(); at += is_quoted && name[at] == first ? 2 : 1) {
    piece.names += name[at];
  }
  piece.names += '\n';
  return {};
}

void TableReader::number_names(Piece& piece) const {
  std::uint64_t* id = piece.ids.data();
  for (std::string_view rest = piece.names; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find('\n'));
    *id++ = table_.names->number_of(name);
    rest.remove_prefix(name.size() + 1);
  }
  piece.names.clear();
}

void TableReader::parse(Piece& piece) const {
  if (table_.has_lists) {
    return parse_lists(piece);
  }
  // A field and its separator take two bytes at least.
  const std::int64_t most_rows =
      (std::ssize(piece.text) / (2 * std::max<std::int64_t>(id_columns_ + number_columns_, 1))) + 1;
  if (piece.ids.size() < most_rows * id_columns_ ||
      piece.numbers.size() < most_rows * number_columns_) {
    piece.ids = Array<std::uint64_t>((most_rows + 64) * id_columns_);
    piece.numbers = Array<double>((most_rows + 64) * number_columns_);
  }
  LineScanner scanner(piece.text, table_.separator);
  const std::span<const Column> columns = table_.columns;
  std::uint64_t* ids = piece.ids.data();
  double* numbers = piece.numbers.data();
  std::uint64_t id_bits = 0;
  std::int64_t rows = 0;
  const auto stop = [&](std::string problem) {
    piece.problem = std::move(problem);
    piece.lines = scanner.lines();
  };
  const bool any_pair =
      table_.names == nullptr && columns.size() == 2 && std::ranges::all_of(columns, takes_any_id);
  for (;; ++rows) {
    if (any_pair) {
      const std::int64_t pairs = scanner.bare_pairs(ids);
      id_bits = std::reduce(ids, ids + (2 * pairs), id_bits, std::bit_or());
      ids += 2 * pairs;
      rows += pairs;
    }
    if (!start_row(scanner)) {
      break;
    }
    for (const Column& column : columns) {
      if (&column != columns.data() && !scanner.next_field()) {
        stop(wrong_length(columns.size(), std::to_string(&column - columns.data())));
        return;
      }
      if (column.role == Role::id && table_.names != nullptr) {
        if (std::string problem = take_name(scanner, column, piece); !problem.empty()) {
          stop(std::move(problem));
          return;
        }
      } else if (column.role == Role::id) {
        const std::optional<std::uint64_t> id = scanner.id();
        if (!id || *id < column.lowest || *id > column.highest) {
          stop(id ? out_of_range(column, *id) : bad_field(column, scanner.field()));
          return;
        }
        *ids++ = *id;
        id_bits |= *id;
      } else if (column.role == Role::ignored || column.role == Role::keyword) {
        if (const auto word = scanner.field();
            column.role == Role::keyword && word != column.label) {
          stop(fmt::format("expected '{}', but found {}", column.label, excerpt(word)));
          return;
        }
      } else if (const std::optional<double> number = scanner.number(); !number) {
        stop(bad_field(column, scanner.field()));
        return;
      } else if (column.role == Role::number) {
        *numbers++ = *number;
      }
    }
    while (scanner.next_field()) {
      if (const std::string_view extra = scanner.field(); !extra.empty()) {
        stop(wrong_length(columns.size(), "more: " + excerpt(extra)));
        return;
      }
    }
    scanner.finish_line();
  }
  piece.id_bits = id_bits;
  piece.rows = piece.ids_per_column = rows;
  piece.lines = scanner.lines();
}

Rows TableReader::join(std::int64_t first, std::int64_t count) const {
  std::uint64_t id_bits = 0;
  std::vector<std::int64_t> starts{0};
  std::vector<std::int64_t> list_lengths;
  for (const Piece& piece : pieces_) {
    id_bits |= piece.id_bits;
    starts.push_back(starts.back() + piece.ids_per_column);
    list_lengths.insert(list_lengths.end(), piece.list_lengths.begin(), piece.list_lengths.end());
  }
  Rows rows{first, count, {}, Array<double>(count * number_columns_), std::move(list_lengths)};
  for (std::int64_t column = 0; column < id_columns_; ++column) {
    rows.ids.emplace_back(starts.back(), id_bits);
  }
  parallel_for(std::ssize(pieces_), [&](std::int64_t index, int) {
    const Piece& piece = pieces_[index];
    std::copy_n(piece.numbers.data(), piece.rows * number_columns_,
                rows.numbers.data() + (starts[index] * number_columns_));
    for (std::int64_t column = 0; column < id_columns_; ++column) {
      rows.ids[column].visit([&, from = piece.ids.data() + column, stride = id_columns_](auto all) {
        const auto to = all.subspan(starts[index], piece.ids_per_column);
        for (std::size_t row = 0; row < to.size(); ++row) {
          to[row] = from[row * stride];
        }
      });
    }
  });
  return rows;
}

std::optional<Rows> TableReader::next() {
  if (finished_) {
    return std::nullopt;
  }
  comm::agree(comm_, [&] {
    read_block();
    pieces_.resize(divide_up(std::ssize(block_), piece_bytes));
    std::string_view rest = block_;
    for (Piece& piece : pieces_) {
      const bool last = std::ssize(rest) <= piece_bytes;
      piece.text = last ? rest : rest.substr(0, next_line_start(rest, piece_bytes - 1, true));
      rest.remove_prefix(piece.text.size());
    }
    parallel_for(std::ssize(pieces_), [&](std::int64_t piece, int) { parse(pieces_[piece]); });
    for (Piece& piece : pieces_) {
      number_names(piece);
    }
  });

  struct Summary {
    std::int64_t rows = 0;
    std::int64_t lines = 0;
    bool saw_end = false;
  };
  Summary own{.saw_end = saw_end_};
  std::string problem;
  for (auto piece = pieces_.begin(); piece != pieces_.end() && problem.empty(); ++piece) {
    own.rows += piece->rows;
    own.lines += piece->lines;
    problem = piece->problem;
  }
  if (problem.empty() && line_too_long_) {
    problem = fmt::format("the line is longer than {} bytes", longest_line);
  }
  const Array<Summary> summaries = comm::all_gather(comm_, own);
  std::int64_t first_row = 0;
  for (int rank = 0; rank < comm_.size(); ++rank) {
    if (rank == comm_.rank()) {
      first_row = total_rows_;
      block_line_ = next_line_;
    }
    total_rows_ += summaries[rank].rows;
    next_line_ += summaries[rank].lines;
    finished_ = finished_ || summaries[rank].saw_end;
  }
  comm::agree(comm_, [&] {
    if (!problem.empty()) {
      source_.reject_line(block_line_ + own.lines, "{}", problem);
    }
  });

  ++round_;
  if (progress_) {
    const std::int64_t size = source_.size().value_or(0);
    const std::int64_t done = table_.start.offset + (round_ * comm_.size() * block_bytes_);
    progress_("reading", size > 0 ? std::min(done, size) : total_rows_, size);
  }
  return join(first_row, own.rows);
}

void TableReader::refuse_more_than(std::int64_t announced, const Rows& rows,
                                   std::string_view what) const {
  if (rows.count > 0 && rows.first + rows.count > announced) {
    source_.reject_line(lines()[std::max<std::int64_t>(announced - rows.first, 0)],
                        "there are more {} than the {} that the header announces", what, announced);
  }
}

void TableReader::refuse_fewer_than(std::int64_t announced, std::string_view what) const {
  if (total_rows_ < announced) {
    source_.reject_line(last_line(), "the file ends after {} of its {} {}", total_rows_, announced,
                        what);
  }
}

Array<std::int64_t> TableReader::lines() const {
  std::vector<std::int64_t> lines;
  for (LineScanner scanner(block_, table_.separator); start_row(scanner); scanner.finish_line()) {
    lines.push_back(block_line_ + scanner.lines());
  }
  return Array<std::int64_t>::copy_of(lines);
}

} // namespace tiga::storage
