#include "storage/line_scanner.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/numbers.hpp"

namespace tiga::storage {
namespace {

bool is_blank(char letter, char separator) {
  return letter == ' ' || (letter == '\t' && separator != '\t');
}

const char* skip_blanks(const char* at, char separator) {
  while (is_blank(*at, separator)) {
    ++at;
  }
  return at;
}

/// The quote that closes the one at `start`, or null. A doubled quote stands for itself.
const char* closing_quote(const char* start) {
  for (const char* at = start + 1; !is_line_end(*at); ++at) {
    if (*at == *start && at[1] != *start) {
      return at;
    }
    at += *at == *start ? 1 : 0;
  }
  return nullptr;
}

/// A spreadsheet shows a failed formula as #N/A or the like, which must not make its row vanish.
bool starts_hash_comment(const char* at) {
  constexpr auto errors = std::to_array<std::string_view>(
      {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"});
  return *at == '#' && std::ranges::none_of(errors, [at](std::string_view error) {
    return std::string_view(at, error.size()) == error;
  });
}

std::string_view without_plus(std::string_view text) {
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

} // namespace

const char* LineScanner::first_field(const char* line, char separator) {
  // Spreadsheets save an empty row as separators alone, and DOS ends a file with Ctrl-Z.
  const char* content = line;
  while (is_blank(*content, blanks) || *content == separator || *content == '"' ||
         *content == '\x1a') {
    ++content;
  }
  const bool comment =
      starts_hash_comment(content) || *content == '%' || (*content == '/' && content[1] == '/');
  return comment || is_line_end(*content) ? nullptr : skip_blanks(line, separator);
}

bool LineScanner::start_row_of_names(std::size_t fields) {
  for (; at_ < end_; finish_line()) {
    const bool is_row = first_field(at_, separator_) != nullptr;
    at_ = skip_blanks(at_, separator_);
    const std::string_view first = find_field(at_, separator_).text;
    const std::size_t after_mark = first.find_first_not_of("#%/");
    std::size_t found = 0;
    if (!is_row && after_mark > 0 && after_mark < first.size() &&
        !is_blank(first[after_mark], blanks)) {
      for (const char* field = at_; field != nullptr; ++found) {
        field = following_field(find_field(field, separator_).after, separator_);
      }
    }
    if (is_row || found == fields) {
      return true;
    }
  }
  return false;
}

const char* LineScanner::following_field(const char* after_field, char separator) {
  const char* at = skip_blanks(after_field, separator);
  if (separator == blanks) {
    return is_line_end(*at) || starts_hash_comment(at) ? nullptr : at;
  }
  return *at == separator ? skip_blanks(at + 1, separator) : nullptr;
}

LineScanner::Field LineScanner::find_field(const char* start, char separator) {
  const char* quote = *start == '"' || *start == '\'' ? closing_quote(start) : nullptr;
  const char* after = quote != nullptr ? quote + 1 : start;
  while (!is_line_end(*after) && !is_separator(*after, separator)) {
    ++after;
  }
  const char* last = after;
  while (last > start && is_blank(last[-1], separator)) {
    --last;
  }
  const bool quoted = quote != nullptr && quote + 1 == last;
  return {quoted ? std::string_view(start + 1, quote) : std::string_view(start, last), after};
}

std::optional<std::uint64_t> LineScanner::parse_id(std::string_view text) {
  if (const auto integer = parse_number<std::uint64_t>(without_plus(text))) {
    return integer;
  }
  const std::optional<double> real = parse_real(text);
  if (!real || !(*real >= 0 && *real < 0x1p53) || *real != std::trunc(*real)) {
    return std::nullopt;
  }
  // 1.23457E+11 is how a spreadsheet shortens a long id: digits of it are lost.
  const auto id = static_cast<std::uint64_t>(*real);
  const auto shown = std::ranges::count_if(text.substr(0, text.find_first_of("eEdD")), is_digit);
  return std::cmp_less(shown, std::to_string(id).size()) ? std::nullopt : std::optional(id);
}

std::optional<double> LineScanner::parse_real(std::string_view text) {
  std::string plain(without_plus(text));
  std::ranges::replace_if(plain, [](char letter) { return letter == 'D' || letter == 'd'; }, 'e');
  return parse_number<double>(plain);
}

std::vector<std::string> LineScanner::split(std::string_view line, char separator) {
  const std::string padded = std::string(line) + '\n' + std::string(32, '\0');
  LineScanner scanner(std::string_view(padded).substr(0, line.size() + 1), separator);
  std::vector<std::string> fields;
  for (bool more = scanner.start_row(); more; more = scanner.next_field()) {
    fields.emplace_back(scanner.field());
  }
  return fields;
}

} // namespace tiga::storage
