#pragma once

#include "base/array.hpp"
#include "base/fail.hpp"
#include "comm/communicator.hpp"
#include "storage/decompress.hpp"

namespace tiga::storage {

inline constexpr std::int64_t longest_line = 1 << 20;

/// A place in a text file at which a line starts.
struct TextPosition {
  std::int64_t offset = 0;
  std::int64_t line = 1;
};

/// A window that moves forward over a text file. A plain file is read only where the window rests;
/// a compressed one has to be decoded up to there. The last line always has a line end.
class TextSource {
public:
  /// Collective.
  TextSource(comm::Communicator& comm, const std::string& path);

  const std::string& path() const { return file_->path(); }

  /// The size of the text, if it is known before it has been read.
  std::optional<std::int64_t> size() const { return size_; }

  /// Whether the text can be read once more, by another TextSource.
  bool is_rereadable() const { return file_->size().has_value(); }

  /// At least `length` bytes from `offset`, unless the text ends sooner. `offset` may not go back.
  /// The view is valid until the next call, and 32 more bytes can be read after it.
  std::string_view window(std::int64_t offset, std::int64_t length);

  /// Whether the last window reaches the end of the text.
  bool ended() const { return ended_; }

  /// Where the first line starts, which is after a byte-order mark. Call it before moving on.
  TextPosition start();

  /// The line at `position` without its line end, or nothing at the end of the text. It moves
  /// `position` to the next line.
  std::optional<std::string> read_line(TextPosition& position);

  /// The same for the words of the next line that is not blank or a comment; none at the end.
  std::vector<std::string> read_words(TextPosition& position);

  /// Throws an input error that names the file and the line.
  template <class... Args>
  [[noreturn]] void reject_line(std::int64_t line, fmt::format_string<Args...> format,
                                Args&&... args) const {
    reject("{}, line {}: {}", path(), line, fmt::format(format, std::forward<Args>(args)...));
  }

private:
  void skip_to(std::int64_t offset);
  void fill(std::int64_t length);

  std::unique_ptr<File> file_;
  std::unique_ptr<ByteStream> stream_; // unless the file can be read at any offset
  std::optional<std::int64_t> size_;
  Array<char> buffer_;
  std::int64_t start_ = 0; // the offset of the buffer's first byte
  std::int64_t held_ = 0;
  bool ended_ = false;
};

/// Where the line that holds `text[position]` is followed by the next, or npos if `text` is too
/// short to tell. A line ends in LF, CRLF or CR. `whole` says that nothing follows `text`.
std::size_t next_line_start(std::string_view text, std::size_t position, bool whole);

} // namespace tiga::storage
