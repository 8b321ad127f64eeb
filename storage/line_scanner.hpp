#pragma once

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

/// Reads the fields of whole lines, which must be followed by 16 readable bytes. Fields may be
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

  /// The current field, if it is an integer from 0 to 2^64 - 1. Otherwise it stays current.
  std::optional<std::uint64_t> id() {
    const Digits high = read_digits(at_);
    std::uint64_t value = high.value;
    const char* after = at_ + high.count;
    if (high.count == 8) {
      const Digits low = read_digits(after);
      value = (value * power_of_ten(low.count)) + low.value;
      after += low.count;
    }
    if (high.count > 0 && ends_field(*after)) {
      at_ = after;
      return value;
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
    if (*at_ == separator_ && is_digit(at_[1])) {
      ++at_;
      return true;
    }
    const char* field = *at_ == '\n' ? nullptr : following_field(at_, separator_);
    at_ = field != nullptr ? field : at_;
    return field != nullptr;
  }

  void finish_line() {
    while (*at_ != '\n' && *at_ != '\r') {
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
    return letter == separator_ || letter == '\n' || letter == '\r' ||
           (letter == '\t' && separator_ == blanks);
  }

  static std::uint64_t power_of_ten(int exponent) {
    std::uint64_t power = 1;
    for (; exponent > 0; --exponent) {
      power *= 10;
    }
    return power;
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
