#include "storage/shared_file.hpp"

#include <filesystem>

#include "base/fail.hpp"
#include "comm/collectives.hpp"

namespace tiga::storage {

std::string sample_of(std::int64_t size, FunctionRef<void(std::span<char>, std::int64_t)> read) {
  constexpr std::int64_t pieces = 16;
  std::string sample = std::to_string(size);
  std::string piece(std::min<std::int64_t>(size, 4096), '\0');
  for (std::int64_t index = 0; index <= pieces; ++index) {
    read(piece, (size - std::ssize(piece)) * index / pieces);
    sample += piece;
  }
  return sample;
}

void refuse_shared_pipe(const comm::Communicator& comm, const std::string& path) {
  if (std::error_code ignored; comm.size() > 1 && std::filesystem::is_other(path, ignored)) {
    reject("{} is a pipe or a device, which only a job of one rank can read", path);
  }
}

std::unique_ptr<File> open_shared(comm::Communicator& comm, const std::string& path) {
  std::unique_ptr<File> file;
  std::string sample;
  comm::agree(comm, [&] {
    refuse_shared_pipe(comm, path); // before opening, which blocks on one
    file = std::make_unique<File>(path);
    if (const std::optional<std::int64_t> size = file->size(); size && comm.size() > 1) {
      sample = sample_of(
          *size, [&](std::span<char> bytes, std::int64_t offset) { file->read(bytes, offset); });
    }
  });
  comm::require_same(comm, fmt::format("the content of {}", path), sample);
  return file;
}

} // namespace tiga::storage
