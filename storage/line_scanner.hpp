#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tiga::storage {

/// The separator that stands for any run of spaces and tabs.
inline constexpr char blanks = ' ';

inline bool is_line_end(char letter) {
  return letter == '\n' || letter == '\r';
}

inline bool is_separator(char letter, char separator) {
  return letter == separator || (letter == '\t' && separator == blanks);
}

/// Reads the fields of whole lines, which must be followed by 32 readable bytes. Fields may be
/// quoted, and have blanks around them. A line is a comment if it starts with #, % or //.
///
/// Each call has a quick path for bare digits, since that is what large files consist of.
class LineScanner {
public:
  LineScanner(std::string_view lines, char separator)
      : at_(lines.data()), end_(lines.data() + lines.size()), separator_(separator) {}

  /// The number of line ends passed so far.
  std::int64_t lines() const { return lines_; }

  /// Moves to the first field of the next line that has data, if there is one.
  bool start_row() {
    while (at_ < end_) {
      if (is_digit(*at_)) {
        return true;
      }
      if (const char* field = first_field(at_, separator_)) {
        at_ = field;
        return true;
      }
      finish_line();
    }
    return false;
  }

  /// The same, but a blank line counts as a row without fields.
  bool start_list() {
    for (; at_ < end_; finish_line()) {
      at_ += std::strspn(at_, " \t\x1a");
      if (*at_ != '%' && *at_ != '#') {
        return true;
      }
    }
    return false;
  }

  /// The same as start_row(), but it also stops at a comment that could be a row of names: one
  /// with so many fields, and with no blank after its mark.
  bool start_row_of_names(std::size_t fields);

  /// The first letter of the current field, or the line end.
  char letter() const { return *at_; }

  /// Reads on while lines are nothing but two ids of at most 16 digits with one separator, as all
  /// lines of most large files are. It stores the ids in a row, and returns the number of lines.
  std::int64_t bare_pairs(std::uint64_t* ids) {
    // Copies, which stores to `ids` cannot change.
    const char separator = separator_;
    const char* const last = end_;
    const char* at = at_;
    std::int64_t count = 0;
    for (; at < last; ++count) {
      const Digits one = read_id(at);
      const char* middle = at + one.count;
      const Digits other = read_id(middle + 1);
      const char* end = middle + 1 + other.count;
      if (*end == '\r') {
        ++end;
      }
      if (one.count == 0 || !is_separator(*middle, separator) || other.count == 0 || *end != '\n') {
        break;
      }
      ids[2 * count] = one.value;
      ids[(2 * count) + 1] = other.value;
      at = end + 1;
    }
    at_ = at;
    lines_ += count;
    return count;
  }

  /// The current field, if it is an integer from 0 to 2^64 - 1. Otherwise it stays current.
  std::optional<std::uint64_t> id() {
    if (const Digits digits = read_id(at_); digits.count > 0 && ends_field(at_[digits.count])) {
      at_ += digits.count;
      return digits.value;
    }
    return convert_field(parse_id);
  }

  /// The current field, if it is a number. Otherwise it stays current.
  std::optional<double> number() {
    double value = 0;
    const auto [after, status] = std::from_chars(at_, end_, value);
    if (status == std::errc() && ends_field(*after)) {
      at_ = after;
      return value;
    }
    return convert_field(parse_real);
  }

  /// The current field, without its quotes and the blanks around it.
  std::string_view field() {
    const Field found = find_field(at_, separator_);
    at_ = found.after;
    return found.text;
  }

  /// After a field was read: moves to the next of the line, if there is one.
  bool next_field() {
    if (is_separator(*at_, separator_) && is_digit(at_[1])) {
      ++at_;
      return true;
    }
    const char* field = *at_ == '\n' ? nullptr : following_field(at_, separator_);
    at_ = field != nullptr ? field : at_;
    return field != nullptr;
  }

  void finish_line() {
    while (!is_line_end(*at_)) {
      ++at_;
    }
    at_ += at_[0] == '\r' && at_[1] == '\n' ? 2 : 1;
    ++lines_;
  }

  /// Also reads an integer that was saved as a float, such as 3.0 or 3e+00.
  static std::optional<std::uint64_t> parse_id(std::string_view text);

  /// Also reads a leading plus, and Fortran's D for the exponent.
  static std::optional<double> parse_real(std::string_view text);

  /// The fields of one line without its line end; none for a comment or a blank line.
  static std::vector<std::string> split(std::string_view line, char separator);

private:
  struct Digits {
    std::uint64_t value;
    int count;
  };

  struct Field {
    std::string_view text;
    const char* after;
  };

  static bool is_digit(char letter) { return static_cast<unsigned char>(letter - '0') < 10; }

  bool ends_field(char letter) const {
    return is_separator(letter, separator_) || is_line_end(letter);
  }

  static std::uint64_t power_of_ten(int exponent) {
    static constexpr std::array<std::uint32_t, 9> powers{
        1, 10, 100, 1'000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};
    return powers[exponent];
  }

  /// Up to eight digits at once: neighbouring bytes merge into pairs, then fours, then one number.
  static Digits read_digits(const char* text) {
    static_assert(std::endian::native == std::endian::little);
    constexpr std::uint64_t each_byte = 0x0101010101010101;
    std::uint64_t bytes = 0;
    std::memcpy(&bytes, text, sizeof bytes);
    bytes ^= each_byte * '0';
    const std::uint64_t above_nine = ((bytes + (each_byte * 0x76)) | bytes) & (each_byte * 0x80);
    const int count = std::countr_zero(above_nine) / 8;
    bytes = count == 0 ? 0 : bytes << (64 - (8 * count));
    bytes = ((bytes * 10) + (bytes >> 8)) & 0x00ff00ff00ff00ff;
    bytes = ((bytes * 100) + (bytes >> 16)) & 0x0000ffff0000ffff;
    return {((bytes * 10000) + (bytes >> 32)) & 0xffffffff, count};
  }

  /// Up to sixteen digits.
  static Digits read_id(const char* text) {
    const Digits high = read_digits(text);
    if (high.count < 8) [[likely]] {
      return high;
    }
    const Digits low = read_digits(text + 8);
    return {(high.value * power_of_ten(low.count)) + low.value, 8 + low.count};
  }

  template <class T> std::optional<T> convert_field(std::optional<T> (*parse)(std::string_view)) {
    const Field found = find_field(at_, separator_);
    const std::optional<T> value = parse(found.text);
    at_ = value ? found.after : at_;
    return value;
  }

  // The slow paths take no `this`, so that a scanner can live in registers.
  static const char* first_field(const char* line, char separator);
  static const char* following_field(const char* after_field, char separator);
  static Field find_field(const char* start, char separator);

  const char* at_;
  const char* end_;
  char separator_;
  std::int64_t lines_ = 0;
};

} // namespace tiga::storage
