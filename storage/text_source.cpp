#include "storage/text_source.hpp"

#include <cstring>

#include "base/parallel.hpp"
#include "storage/line_scanner.hpp"
#include "storage/shared_file.hpp"

namespace tiga::storage {
namespace {

constexpr std::int64_t least_read = 1 << 16;
constexpr std::int64_t padding = 33; // a line end, and what a scanner may read past it

} // namespace

std::size_t next_line_start(std::string_view text, std::size_t position, bool whole) {
  const auto* end = std::find_if(text.begin() + position, text.end(), is_line_end);
  if (end == text.end() || (*end == '\r' && end + 1 == text.end() && !whole)) {
    return std::string_view::npos;
  }
  const std::size_t at = end - text.begin();
  return at + (text.substr(at, 2) == "\r\n" ? 2 : 1);
}

TextSource::TextSource(comm::Communicator& comm, const std::string& path)
    : file_(open_shared(comm, path)),
      size_(compression_suffix(path).empty() ? file_->size() : std::nullopt) {
  if (!size_) {
    stream_ = open_stream(*file_);
  }
}

std::string_view TextSource::window(std::int64_t offset, std::int64_t length) {
  ensure(offset >= start_, "a window moves forward");
  if (offset + length > start_ + held_ && !ended_) {
    skip_to(offset);
    fill(std::max(length, least_read));
  }
  const std::int64_t skipped = std::min(offset - start_, held_);
  return {buffer_.data() + skipped, static_cast<std::size_t>(held_ - skipped)};
}

void TextSource::skip_to(std::int64_t offset) {
  while (stream_ && !ended_ && start_ + held_ < offset) {
    start_ += std::exchange(held_, 0);
    fill(std::min(offset - start_, 4 * least_read));
  }
  const std::int64_t dropped = std::min(offset - start_, held_);
  held_ -= dropped;
  if (held_ > 0) {
    std::memmove(buffer_.data(), buffer_.data() + dropped, held_);
  }
  start_ = offset;
}

void TextSource::fill(std::int64_t length) {
  if (buffer_.size() < length + padding) {
    const Array<char> larger(length + padding + least_read);
    std::copy_n(buffer_.data(), held_, larger.data());
    buffer_ = larger;
  }
  if (ended_) {
    return;
  }
  const std::int64_t wanted = length - held_;
  char* room = buffer_.data() + held_;
  std::int64_t got = 0;
  if (size_) {
    const std::int64_t offset = start_ + held_;
    got = std::clamp<std::int64_t>(*size_ - offset, 0, wanted);
    parallel_ranges(got, 1 << 18, [&](std::int64_t begin, std::int64_t end) {
      if (std::cmp_less(file_->read({room + begin, room + end}, offset + begin), end - begin)) {
        fail("{} became shorter while it was being read", path());
      }
    });
  } else {
    got = static_cast<std::int64_t>(stream_->read({room, room + wanted}));
  }
  held_ += got;
  ended_ = got < wanted;
  if (ended_ && held_ > 0 && !is_line_end(buffer_[held_ - 1])) {
    buffer_[held_++] = '\n';
  }
  std::fill_n(buffer_.data() + held_, padding - 1, '\0');
}

TextPosition TextSource::start() {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const std::string_view text = window(0, 256).substr(0, 256);
  if (text.starts_with("\x89HDF")) {
    reject("{} is not plain text: it is HDF5, so end its name in .h5, or for a graph say --format "
           "hdf5",
           path());
  }
  if (text.find('\0') != std::string_view::npos) {
    reject("{} is not plain text: {}", path(),
           text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")
               ? "it is UTF-16, so save it as UTF-8"
               : "if it is compressed, its name must end in .gz, .bz2, .xz or .zst");
  }
  return {text.starts_with(byte_order_mark) ? std::ssize(byte_order_mark) : 0};
}

std::optional<std::string> TextSource::read_line(TextPosition& position) {
  for (const std::int64_t reach : {std::int64_t{4096}, longest_line}) {
    const std::string_view text = window(position.offset, reach);
    if (text.empty()) {
      return std::nullopt;
    }
    if (const std::size_t next = next_line_start(text, 0, ended_); next != std::string_view::npos) {
      position.offset += static_cast<std::int64_t>(next);
      ++position.line;
      return std::string(text.substr(0, text.find_first_of("\r\n")));
    }
  }
  reject_line(position.line, "the line is longer than {} bytes", longest_line);
}

std::vector<std::string> TextSource::read_words(TextPosition& position) {
  while (const std::optional<std::string> line = read_line(position)) {
    if (std::vector<std::string> words = LineScanner::split(*line, blanks); !words.empty()) {
      return words;
    }
  }
  return {};
}

} // namespace tiga::storage
