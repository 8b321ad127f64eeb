#include "storage/shared_file.hpp"

#include <filesystem>

#include "base/fail.hpp"
#include "comm/collectives.hpp"

namespace tiga::storage {
namespace {

std::string sample_of(const File& file, std::int64_t size) {
  constexpr std::int64_t pieces = 16;
  constexpr std::int64_t piece_bytes = 4096;
  std::string sample = std::to_string(size);
  std::string piece(piece_bytes, '\0');
  const std::int64_t last = std::max<std::int64_t>(size - piece_bytes, 0);
  for (std::int64_t index = 0; index <= pieces; ++index) {
    sample.append(piece, 0, file.read(piece, last * index / pieces));
  }
  return sample;
}

} // namespace

std::unique_ptr<File> open_shared(comm::Communicator& comm, const std::string& path) {
  std::unique_ptr<File> file;
  std::string sample;
  comm::agree(comm, [&] {
    // Before opening, which blocks on a pipe.
    if (std::error_code ignored; comm.size() > 1 && std::filesystem::is_other(path, ignored)) {
      reject("{} is a pipe or a device, which only a job of one rank can read", path);
    }
    file = std::make_unique<File>(path);
    if (const std::optional<std::int64_t> size = file->size(); size && comm.size() > 1) {
      sample = sample_of(*file, *size);
    }
  });
  comm::require_same(comm, fmt::format("the content of {}", path), sample);
  return file;
}

} // namespace tiga::storage
