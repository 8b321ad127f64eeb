// NumPy's .npy: a magic string, a version, a Python dict that describes the array, and its bytes.

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "storage/array_file.hpp"

namespace tiga::storage {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::uint32_t longest_header = 1 << 16;

template <class T> double decode(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof value);
  return static_cast<double>(value);
}

struct ElementType {
  std::string_view code;
  std::size_t size;
  double (*decode)(const char*);
};

template <class T> constexpr ElementType element_type(std::string_view code) {
  return {code, sizeof(T), decode<T>};
}

constexpr std::array element_types{
    element_type<double>("f8"),        element_type<float>("f4"),
    element_type<std::int64_t>("i8"),  element_type<std::int32_t>("i4"),
    element_type<std::int16_t>("i2"),  element_type<std::int8_t>("i1"),
    element_type<std::uint64_t>("u8"), element_type<std::uint32_t>("u4"),
    element_type<std::uint16_t>("u2"), element_type<std::uint8_t>("u1"),
    element_type<std::uint8_t>("b1"),
};

class NpyFile final : public ArrayFile {
public:
  explicit NpyFile(const File& file) : file_(file) {
    const std::string header = read_header();
    const std::string_view descr = between(header, "'descr'", '\'', '\'');
    const auto* type =
        std::ranges::find(element_types, descr.substr(descr.empty() ? 0 : 1), &ElementType::code);
    if (type == element_types.end()) {
      reject("{} has the dtype {}; save it as float64, float32 or integers", file.path(),
             excerpt(descr));
    }
    type_ = *type;
    big_endian_ = descr.starts_with('>');
    column_major_ = between(header, "'fortran_order'", ':', 'e').ends_with("Tru");
    for (std::string_view rest = between(header, "'shape'", '(', ')'); !rest.empty();) {
      const std::string_view digits = rest.substr(0, rest.find(','));
      const std::optional<std::int64_t> extent = parse_number<std::int64_t>(digits);
      if (!extent || *extent < 0) {
        damaged("its shape cannot be read");
      }
      shape_.push_back(*extent);
      rest.remove_prefix(std::min(rest.find_first_not_of(", ", digits.size()), rest.size()));
    }
    if (file.size() !=
        data_start_ + (element_count(shape_) * static_cast<std::int64_t>(type_.size))) {
      damaged("its size does not fit its header");
    }
  }

  Shape shape() const override { return shape_; }

  void read_rows(std::int64_t first, std::int64_t count, double* values) const override {
    const std::int64_t width = shape_.size() > 1 ? shape_[1] : 1;
    if (!column_major_) {
      read_elements(first * width, count * width, values, 1);
      return;
    }
    for (std::int64_t column = 0; column < width; ++column) {
      read_elements((column * shape_[0]) + first, count, values + column, width);
    }
  }

private:
  [[noreturn]] void damaged(std::string_view cause) const {
    reject("{} is not a whole .npy file: {}", file_.path(), cause);
  }

  std::string read_header() {
    std::string start(12, '\0');
    if (file_.read(start, 0) < start.size() || !start.starts_with(magic)) {
      damaged("it does not start as one");
    }
    const std::size_t length_bytes = start[magic.size()] == 1 ? 2 : 4;
    std::uint32_t length = 0;
    std::memcpy(&length, &start[magic.size() + 2], length_bytes);
    const auto header_start = static_cast<std::int64_t>(magic.size() + 2 + length_bytes);
    std::string header(std::min(length, longest_header), '\0');
    if (file_.read(header, header_start) < length) {
      damaged("its header is cut short or too long");
    }
    data_start_ = header_start + length;
    return header;
  }

  /// What follows `key` in the header, from after `open` up to `close`.
  std::string_view between(std::string_view header, std::string_view key, char open,
                           char close) const {
    constexpr std::size_t npos = std::string_view::npos;
    const std::size_t at = header.find(key);
    const std::size_t begin = at == npos ? npos : header.find(open, at + key.size());
    const std::size_t end = begin == npos ? npos : header.find(close, begin + 1);
    if (end == npos) {
      damaged(fmt::format("its header has no {}", key));
    }
    return header.substr(begin + 1, end - begin - 1);
  }

  void read_elements(std::int64_t first, std::int64_t count, double* values,
                     std::int64_t stride) const {
    constexpr std::int64_t at_once = 1 << 16;
    const auto size = static_cast<std::int64_t>(type_.size);
    std::vector<char> bytes;
    for (std::int64_t done = 0; done < count; done += at_once) {
      bytes.resize(std::min(at_once, count - done) * size);
      if (file_.read(bytes, data_start_ + ((first + done) * size)) < bytes.size()) {
        damaged("it became shorter while it was being read");
      }
      for (auto element = bytes.begin(); element != bytes.end(); element += size) {
        if (big_endian_) {
          std::reverse(element, element + size);
        }
        *values = type_.decode(&*element);
        values += stride;
      }
    }
  }

  const File& file_;
  std::int64_t data_start_ = 0;
  ElementType type_{};
  bool big_endian_ = false;
  bool column_major_ = false;
  Shape shape_;
};

} // namespace

std::unique_ptr<ArrayFile> open_npy(const File& file) {
  return std::make_unique<NpyFile>(file);
}

} // namespace tiga::storage
