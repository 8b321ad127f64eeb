#include "storage/table_head.hpp"

#include "base/names.hpp"
#include "storage/line_scanner.hpp"
#include "storage/vertex_names.hpp"

namespace tiga::storage {
namespace {

constexpr std::size_t kept_comments = 32;
constexpr auto id_names =
    std::to_array<std::string_view>({"id", "vertex_id", "node_id", "vertex", "node"});

bool is_header(const std::vector<std::string>& fields) {
  return std::ranges::none_of(
      fields, [](const std::string& field) { return LineScanner::parse_real(field).has_value(); });
}

/// The first of the usual separators that cuts `line` into fields that are not numbers run
/// together.
char separator_of(std::string_view line) {
  // Names may have spaces in them, so a line of names that has tabs is cut at those alone.
  if (const auto names = LineScanner::split(line, '\t');
      names.size() > 1 &&
      (is_header(LineScanner::split(line, blanks)) ||
       (is_name(names[0]) && names[0].find_first_of(",;|") == std::string::npos))) {
    return '\t';
  }
  const auto by_blanks = LineScanner::split(line, blanks);
  if (by_blanks.size() > 1 && LineScanner::parse_id(by_blanks[0]) &&
      LineScanner::parse_id(by_blanks[1])) {
    return blanks;
  }
  for (const char separator : {';', ',', '|'}) {
    if (line.find(separator) != std::string_view::npos) {
      return separator;
    }
  }
  return blanks;
}

} // namespace

std::string_view TableHead::separator_name() const {
  switch (table.separator) {
  case '\t':
    return "tabs";
  case ';':
    return "semicolons";
  case ',':
    return "commas";
  case '|':
    return "bars";
  default:
    return "spaces or tabs";
  }
}

std::size_t TableHead::id_column() const {
  for (const std::string_view known : id_names) {
    if (const auto found = std::ranges::find(names, known, lower_case); found != names.end()) {
      return found - names.begin();
    }
  }
  return 0;
}

void TableHead::drop_header() {
  if (!names.empty()) {
    first_row = std::exchange(names, {});
    below_header = top;
  }
}

void TableHead::expect_names(NameTable& numbers, bool numbers_are_names) {
  table.start = below_header;
  table.names = &numbers;
  table.numbers_are_names = numbers_are_names;
}

void TableHead::expect_named_vertices(NameTable& numbers) {
  const bool names_its_id =
      !names.empty() &&
      std::ranges::find(id_names, lower_case(names[id_column()])) != id_names.end();
  if (!names_its_id && names.size() == 1) {
    drop_header();
  }
  expect_names(numbers, true);
}

TableHead read_head(TextSource& source, std::optional<bool> has_header) {
  TableHead head;
  Table& table = head.table;
  table.start = head.top = head.below_header = source.start();
  TextPosition next = table.start;
  while (const std::optional<std::string> line = source.read_line(next)) {
    const bool first = head.names.empty();
    table.separator = first ? separator_of(*line) : table.separator;
    std::vector<std::string> fields = LineScanner::split(*line, table.separator);
    while (!fields.empty() && fields.back().empty()) {
      fields.pop_back();
    }
    if (fields.empty() && head.comments.size() < kept_comments) {
      head.comments.push_back({*line, next.line - 1});
    } else if (!fields.empty() && first && has_header.value_or(is_header(fields))) {
      head.names = std::move(fields);
      head.header_line = next.line - 1;
      head.below_header = next;
    } else if (!fields.empty()) {
      head.first_row = std::move(fields);
      break;
    }
    table.start = next;
  }
  table.columns.resize(head.names.empty() ? head.first_row.size() : head.names.size());
  return head;
}

} // namespace tiga::storage
