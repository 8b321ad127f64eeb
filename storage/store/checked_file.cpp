#include "storage/store/checked_file.hpp"

#include <bit>

#include <fcntl.h>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/numbers.hpp"

namespace tiga::storage {
namespace {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

constexpr std::size_t block = checked_block_bytes;

void read_exactly(const File& file, std::size_t offset, std::span<std::byte> bytes) {
  if (file.read({reinterpret_cast<char*>(bytes.data()), bytes.size()}, offset) != bytes.size()) {
    reject("{} has become shorter since it was opened", file.path());
  }
}

class PlainFile final : public Backing {
public:
  explicit PlainFile(std::shared_ptr<const File> file) : file_(std::move(file)) {}

  void read(std::size_t offset, std::span<std::byte> bytes) const override {
    read_exactly(*file_, offset, bytes);
  }

  void write(std::size_t offset, std::span<const std::byte> bytes) const override {
    file_->write({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, offset);
  }

private:
  std::shared_ptr<const File> file_;
};

class CheckedFile final : public Backing {
public:
  CheckedFile(std::shared_ptr<const File> file, std::size_t size, Buffer checksums)
      : file_(std::move(file)), size_(size), checksums_(std::move(checksums)),
        at_once_(std::clamp<std::size_t>(window_bytes() / 2 / block, 1, 31) * block) {
    // Some file systems have no such reads.
    const int direct = size > limit_of(Tier::ram) / 2
                           ? open(file_->path().c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC)
                           : -1;
    direct_ = direct < 0 ? file_ : std::make_shared<File>(direct, file_->path());
  }

  void read(std::size_t offset, std::span<std::byte> bytes) const override {
    constexpr std::size_t sector = 4096;
    const std::size_t end = offset + bytes.size();
    const std::size_t first = offset / block * block;
    const std::size_t last = std::min(round_up(end, block), size_);
    const Buffer room = Buffer::allocate(std::min(at_once_, last - first) + sector);
    std::byte* aligned = room.data() + (-std::bit_cast<std::uintptr_t>(room.data()) % sector);
    for (std::size_t begin = first; begin < last; begin += at_once_) {
      const std::span part(aligned, std::min(at_once_, last - begin));
      read_exactly(part.size() % sector == 0 ? *direct_ : *file_, begin, part);
      verify(begin, part);
      const std::size_t from = std::max(begin, offset);
      std::ranges::copy(part.subspan(from - begin, std::min(begin + part.size(), end) - from),
                        bytes.data() + (from - offset));
    }
  }

private:
  void verify(std::size_t offset, std::span<const std::byte> blocks) const {
    const auto sums =
        read_array<std::uint64_t>(checksums_, static_cast<std::int64_t>(offset / block),
                                  divide_up(std::ssize(blocks), block));
    for (const std::uint64_t expected : sums) {
      const std::size_t size = std::min(block, blocks.size());
      if (checksum_of(blocks.first(size)) != expected) {
        reject("{} is damaged: bytes {} to {} do not match their checksum", file_->path(), offset,
               offset + size - 1);
      }
      blocks = blocks.subspan(size);
      offset += size;
    }
  }

  std::shared_ptr<const File> file_;
  std::shared_ptr<const File> direct_;
  std::size_t size_;
  Buffer checksums_;
  std::size_t at_once_;
};

void for_each_block(const Buffer& buffer, FunctionRef<void(std::span<const std::byte>)> use) {
  for_each_window(buffer, block, [&](std::int64_t, const Buffer& window) {
    for (std::size_t offset = 0; offset < window.size(); offset += block) {
      use({window.data() + offset, std::min(block, window.size() - offset)});
    }
  });
}

} // namespace

std::uint64_t checksum_of(std::span<const std::byte> bytes, std::uint64_t seed) {
  return hash_of({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, seed);
}

std::uint64_t chained_checksum(const Buffer& buffer) {
  std::uint64_t sum = 0;
  for_each_block(buffer, [&](std::span<const std::byte> bytes) { sum = checksum_of(bytes, sum); });
  return sum;
}

Array<std::uint64_t> block_checksums(const Buffer& buffer) {
  const Array<std::uint64_t> sums(static_cast<std::int64_t>(divide_up(buffer.size(), block)));
  std::uint64_t* next = sums.begin();
  for_each_block(buffer, [&](std::span<const std::byte> bytes) { *next++ = checksum_of(bytes); });
  return sums;
}

Buffer file_buffer(std::shared_ptr<const File> file, std::size_t size) {
  return disk_buffer(std::make_shared<PlainFile>(std::move(file)), size);
}

Buffer checked_buffer(std::shared_ptr<const File> file, std::size_t size, Buffer checksums) {
  return disk_buffer(std::make_shared<CheckedFile>(std::move(file), size, std::move(checksums)),
                     size);
}

} // namespace tiga::storage
