#include "storage/decompress.hpp"

#include <filesystem>
#include <vector>

#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include "base/fail.hpp"
#include "base/names.hpp"

namespace tiga::storage {
namespace {

class PlainStream final : public ByteStream {
public:
  explicit PlainStream(const File& file) : file_(file) {}
  std::size_t read(std::span<char> bytes) override { return file_.read(bytes); }

private:
  const File& file_;
};

/// A file may hold several compressed members in a row, as parallel compressors write them.
class Decompressor : public ByteStream {
public:
  explicit Decompressor(const File& file) : file_(file) {}
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  std::size_t read(std::span<char> bytes) final {
    std::span<char> room = bytes;
    while (!room.empty()) {
      if (input_.empty()) {
        input_ = std::span(buffer_).first(file_.read(buffer_));
      }
      const bool drained = input_.empty();
      if (drained && between_members_) {
        break;
      }
      const std::size_t room_before = room.size();
      between_members_ = decode(room);
      if (drained && !between_members_ && room.size() == room_before) {
        damaged("it ends too soon");
      }
    }
    return bytes.size() - room.size();
  }

protected:
  /// Decodes from the input into `room` and shortens both. Returns whether a member ended.
  virtual bool decode(std::span<char>& room) = 0;

  /// Runs `code` on a stream of the kind that zlib, bzip2 and liblzma share.
  template <class Stream, class Code> auto step(Stream& stream, std::span<char>& room, Code code) {
    stream.next_in = reinterpret_cast<decltype(stream.next_in)>(input_.data());
    stream.avail_in = input_.size();
    stream.next_out = reinterpret_cast<decltype(stream.next_out)>(room.data());
    stream.avail_out = room.size();
    const auto status = code();
    input_ = input_.last(stream.avail_in);
    room = room.last(stream.avail_out);
    return status;
  }

  [[noreturn]] void damaged(std::string_view cause) const {
    reject("{} is not a whole {} file: {}", file_.path(), compression_suffix(file_.path()), cause);
  }

  static void started(bool succeeded) {
    if (!succeeded) {
      fail("out of memory: could not start a decompressor");
    }
  }

  std::span<char>& input() { return input_; }

private:
  const File& file_;
  std::vector<char> buffer_ = std::vector<char>(1 << 18);
  std::span<char> input_;
  bool between_members_ = false;
};

class Gzip final : public Decompressor {
public:
  explicit Gzip(const File& file) : Decompressor(file) {
    constexpr int gzip_wrapper = 16;
    started(inflateInit2(&stream_, gzip_wrapper + MAX_WBITS) == Z_OK);
  }
  ~Gzip() override { inflateEnd(&stream_); }

private:
  bool decode(std::span<char>& room) override {
    const int status = step(stream_, room, [&] { return inflate(&stream_, Z_NO_FLUSH); });
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      damaged(stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    return status == Z_STREAM_END && inflateReset(&stream_) == Z_OK;
  }

  z_stream stream_{};
};

class Bzip2 final : public Decompressor {
public:
  explicit Bzip2(const File& file) : Decompressor(file) { start(); }
  ~Bzip2() override { BZ2_bzDecompressEnd(&stream_); }

private:
  void start() { started(BZ2_bzDecompressInit(&stream_, 0, 0) == BZ_OK); }

  bool decode(std::span<char>& room) override {
    const int status = step(stream_, room, [&] { return BZ2_bzDecompress(&stream_); });
    if (status == BZ_STREAM_END) {
      BZ2_bzDecompressEnd(&stream_);
      start();
    } else if (status != BZ_OK) {
      damaged(status == BZ_DATA_ERROR_MAGIC ? "its header is wrong" : "its data is corrupt");
    }
    return status == BZ_STREAM_END;
  }

  bz_stream stream_{};
};

class Xz final : public Decompressor {
public:
  explicit Xz(const File& file) : Decompressor(file) {
    started(lzma_stream_decoder(&stream_, UINT64_MAX, LZMA_CONCATENATED) == LZMA_OK);
  }
  ~Xz() override { lzma_end(&stream_); }

private:
  bool decode(std::span<char>& room) override {
    const lzma_action action = input().empty() ? LZMA_FINISH : LZMA_RUN;
    const lzma_ret status = step(stream_, room, [&] { return lzma_code(&stream_, action); });
    if (status != LZMA_OK && status != LZMA_STREAM_END && status != LZMA_BUF_ERROR) {
      damaged(status == LZMA_FORMAT_ERROR ? "its header is wrong" : "its data is corrupt");
    }
    return status == LZMA_STREAM_END;
  }

  lzma_stream stream_{};
};

class Zstandard final : public Decompressor {
public:
  explicit Zstandard(const File& file) : Decompressor(file) { started(stream_ != nullptr); }
  ~Zstandard() override { ZSTD_freeDStream(stream_); }

private:
  bool decode(std::span<char>& room) override {
    ZSTD_inBuffer from{input().data(), input().size(), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    const std::size_t status = ZSTD_decompressStream(stream_, &to, &from);
    if (ZSTD_isError(status) != 0) {
      damaged(ZSTD_getErrorName(status));
    }
    input() = input().subspan(from.pos);
    room = room.subspan(to.pos);
    return status == 0;
  }

  ZSTD_DStream* stream_ = ZSTD_createDStream();
};

std::string suffix_of(std::string_view path) {
  return lower_case(std::filesystem::path(path).extension().string());
}

} // namespace

std::string compression_suffix(std::string_view path) {
  const std::string suffix = suffix_of(path);
  return suffix == ".gz" || suffix == ".bz2" || suffix == ".xz" || suffix == ".zst" ? suffix : "";
}

std::string content_suffix(std::string_view path) {
  path.remove_suffix(compression_suffix(path).size());
  return suffix_of(path);
}

std::unique_ptr<ByteStream> open_stream(const File& file) {
  const std::string suffix = compression_suffix(file.path());
  if (suffix == ".gz") {
    return std::make_unique<Gzip>(file);
  }
  if (suffix == ".bz2") {
    return std::make_unique<Bzip2>(file);
  }
  if (suffix == ".xz") {
    return std::make_unique<Xz>(file);
  }
  if (suffix == ".zst") {
    return std::make_unique<Zstandard>(file);
  }
  return std::make_unique<PlainStream>(file);
}

} // namespace tiga::storage
