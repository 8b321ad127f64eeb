// Matrix Market: coordinate and array files of every field and symmetry.

#include <array>

#include <fmt/ranges.h>

#include "base/names.hpp"
#include "base/numbers.hpp"
#include "storage/graph_source.hpp"
#include "storage/line_scanner.hpp"
#include "storage/table_reader.hpp"

namespace tiga::storage {
namespace {

using Role = Column::Role;

enum class Field : std::uint8_t { real, integer, complex, pattern, double_real, unsigned_integer };
enum class Symmetry : std::uint8_t { general, symmetric, skew_symmetric, hermitian };

constexpr std::array<std::string_view, 2> layout_names{"coordinate", "array"};
constexpr std::array<std::string_view, 6> field_names{"real",    "integer", "complex",
                                                      "pattern", "double",  "unsigned-integer"};
constexpr std::array<std::string_view, 4> symmetry_names{"general", "symmetric", "skew-symmetric",
                                                         "hermitian"};
constexpr std::int64_t largest_extent = std::int64_t{1} << 48;

struct Header {
  bool is_array = false;
  Field field = Field::real;
  Symmetry symmetry = Symmetry::general;
  std::string kind; ///< The banner's last three words.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t entries = 0;
  TextPosition data;
  bool pattern_has_values = false;

  /// An array lists its columns one after another. This is the row at which one starts, from 0.
  std::int64_t first_row_of(std::int64_t column) const {
    return symmetry == Symmetry::general ? 0 : column + (symmetry == Symmetry::skew_symmetric);
  }

  std::int64_t entries_before(std::int64_t column) const {
    const std::int64_t skipped = symmetry == Symmetry::general
                                     ? 0
                                     : column * (first_row_of(0) + first_row_of(column - 1)) / 2;
    return (column * rows) - skipped;
  }
};

void read_banner(TextSource& source, Header& header) {
  header.data = source.start();
  std::optional<std::string> line;
  do {
    line = source.read_line(header.data);
  } while (line && line->find_first_not_of(" \t") == std::string::npos);
  const std::string banner = lower_case(line.value_or(""));
  const std::int64_t number = header.data.line - (line ? 1 : 0);
  const std::size_t marks = std::min(banner.find_first_not_of(" \t%"), banner.size());
  const auto words = LineScanner::split(banner.substr(marks), blanks);
  if (words.size() != 5 || words[0] != "matrixmarket" || words[1] != "matrix") {
    source.reject_line(number,
                       "expected a banner like '%%MatrixMarket matrix coordinate real general', "
                       "but found {}",
                       excerpt(line.value_or("")));
  }
  const auto choice = [&](const std::string& word, std::span<const std::string_view> names) {
    const std::optional<int> position = enumerator_named<int>(names, word);
    if (!position) {
      source.reject_line(number, "the banner has {} in place of {}", excerpt(word),
                         fmt::join(names, " or "));
    }
    return *position;
  };
  header.is_array = choice(words[2], layout_names) == 1;
  header.field = static_cast<Field>(choice(words[3], field_names));
  header.symmetry = static_cast<Symmetry>(choice(words[4], symmetry_names));
  header.kind = fmt::format("{}", fmt::join(std::span(words).last(3), " "));
  if (header.is_array && header.field == Field::pattern) {
    source.reject_line(number, "an array cannot be a pattern");
  }
}

void read_sizes(TextSource& source, Header& header) {
  const std::vector<std::string> words = source.read_words(header.data);
  if (words.empty()) {
    source.reject_line(header.data.line - 1, "the file ends before the line with its sizes");
  }
  const std::int64_t number = header.data.line - 1;
  std::vector<std::int64_t> sizes;
  sizes.reserve(words.size());
  for (const std::string& word : words) {
    sizes.push_back(parse_number<std::int64_t>(word).value_or(-1));
  }
  if (sizes.size() != (header.is_array ? 2 : 3) || std::ranges::min(sizes) < 0) {
    source.reject_line(number, "expected the numbers of {}, but found {}",
                       header.is_array ? "rows and columns" : "rows, columns and entries",
                       excerpt(fmt::format("{}", fmt::join(words, " "))));
  }
  header.rows = sizes[0];
  header.columns = sizes[1];
  const std::int64_t limit = header.is_array ? std::int64_t{1} << 30 : largest_extent;
  if (std::max(header.rows, header.columns) > limit) {
    source.reject_line(number, "the matrix is {} by {}, but the limit is {} each way", header.rows,
                       header.columns, limit);
  }
  if (header.symmetry != Symmetry::general && header.rows != header.columns) {
    source.reject_line(number, "a {} matrix must be square, but this is {} by {}", header.kind,
                       header.rows, header.columns);
  }
  header.entries = header.is_array ? header.entries_before(header.columns) : sizes[2];
}

/// Some published files say that they are a pattern, and still have a value on each line.
void look_at_first_entry(TextSource& source, Header& header) {
  TextPosition next = header.data;
  while (const std::optional<std::string> line = source.read_line(next)) {
    if (const std::size_t fields = LineScanner::split(*line, blanks).size(); fields > 0) {
      header.pattern_has_values = header.field == Field::pattern && fields == 3;
      return;
    }
    header.data = next;
  }
}

Table table_of(const Header& header, bool weighted) {
  Table table{header.data, blanks, {}};
  if (!header.is_array) {
    table.columns = {{Role::id, "row", 1, static_cast<std::uint64_t>(header.rows)},
                     {Role::id, "column", 1, static_cast<std::uint64_t>(header.columns)}};
  }
  if (header.field != Field::pattern) {
    table.columns.push_back({weighted ? Role::number : Role::checked_number, "value"});
  }
  if (header.pattern_has_values) {
    table.columns.push_back({Role::checked_number, "value"});
  }
  if (header.field == Field::complex) {
    table.columns.push_back({Role::checked_number, "imaginary part"});
  }
  return table;
}

/// The rows and columns, from 1, of an array's entries from `first` on.
std::vector<IndexArray> array_positions(const Header& header, std::int64_t first,
                                        std::int64_t count) {
  std::int64_t column = 0;
  for (std::int64_t step = std::int64_t{1} << 30; step > 0; step /= 2) {
    if (column + step < header.columns && header.entries_before(column + step) <= first) {
      column += step;
    }
  }
  std::int64_t row = header.first_row_of(column) + first - header.entries_before(column);
  std::vector<IndexArray> ids{{count, static_cast<std::uint64_t>(header.rows)},
                              {count, static_cast<std::uint64_t>(header.columns)}};
  for (std::int64_t entry = 0; entry < count; ++entry, ++row) {
    if (row == header.rows) {
      row = header.first_row_of(++column);
    }
    ids[0].set(entry, row + 1);
    ids[1].set(entry, column + 1);
  }
  return ids;
}

void check_entries(const TextSource& source, const Header& header, const TableReader& reader,
                   const Rows& rows) {
  reader.refuse_more_than(header.entries, rows, "entries");
  if (header.symmetry != Symmetry::skew_symmetric || header.is_array) {
    return;
  }
  for (std::int64_t entry = 0; entry < rows.numbers.size(); ++entry) {
    if (rows.ids[0][entry] == rows.ids[1][entry] && rows.numbers[entry] != 0) {
      source.reject_line(reader.lines()[entry],
                         "the diagonal of a skew-symmetric matrix must be 0");
    }
  }
}

} // namespace

LoadedGraph read_matrix_market(const GraphRequest& request, TextSource& source) {
  comm::Communicator& comm = request.comm;
  Header header;
  comm::agree(comm, [&] {
    read_banner(source, header);
    read_sizes(source, header);
    look_at_first_entry(source, header);
    if (header.symmetry == Symmetry::general || header.symmetry == Symmetry::skew_symmetric) {
      require_direction(request.options, source.path());
    }
    if (header.field == Field::complex && request.options.keep_weights) {
      reject("{} is complex, and this version computes with real weights only", source.path());
    }
  });
  const bool as_matrix = request.options.matrix_as == MatrixAs::matrix;
  const bool skew = header.symmetry == Symmetry::skew_symmetric;
  LoadedGraph loaded;
  loaded.origin = {
      fmt::format("Matrix Market {}, {} by {}; {}", header.kind, header.rows, header.columns,
                  as_matrix ? "row i reads column j" : "entry (i, j) is an edge from i to j"),
      header.field != Field::pattern || skew};
  if (header.pattern_has_values) {
    loaded.origin.warnings.push_back(fmt::format(
        "{}, line {}: the banner says pattern, so the values of the entries are ignored",
        source.path(), header.data.line));
  }
  graph::EdgeList& edges = loaded.graph.edges;
  edges.weighted = loaded.origin.has_weights && request.options.keep_weights;

  TableReader reader(comm, source, table_of(header, edges.weighted), request.progress);
  while (std::optional<Rows> rows = reader.next()) {
    if (edges.weighted && header.field == Field::pattern) {
      rows->numbers = Array<double>(rows->count, 1);
    }
    comm::agree(comm, [&] { check_entries(source, header, reader, *rows); });
    const std::vector<IndexArray> ids =
        header.is_array ? array_positions(header, rows->first, rows->count) : rows->ids;
    const graph::EdgeBatch batch{ids[as_matrix ? 1 : 0], ids[as_matrix ? 0 : 1], rows->numbers};
    edges.batches.push_back(request.kept(header.symmetry == Symmetry::general
                                             ? batch
                                             : graph::with_reverse_edges(batch, skew ? -1 : 1)));
  }
  comm::agree(comm, [&] { reader.refuse_fewer_than(header.entries, "entries"); });

  using partition::VertexSet;
  loaded.graph.destinations = VertexSet::range(comm, 1, as_matrix ? header.rows : header.columns);
  if (header.rows != header.columns) {
    loaded.graph.sources = VertexSet::range(comm, 1, as_matrix ? header.columns : header.rows);
  }
  return loaded;
}

} // namespace tiga::storage
