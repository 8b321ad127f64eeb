#include "base/file.hpp"

#include <cerrno>
#include <filesystem>
#include <random>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fail.hpp"

namespace tiga {
namespace {

[[noreturn]] void cannot_write(const std::string& path, int code) {
  fail("cannot write {}: {}", path, system_message(code));
}

[[noreturn]] void unwritable(const std::string& path, int code) {
  reject("cannot write {}: {}", path, system_message(code));
}

} // namespace

File::File(std::string path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)), path_(std::move(path)) {
  if (descriptor_ < 0) {
    reject("cannot read {}: {}", path_, system_message(errno));
  }
  struct stat status{};
  if (fstat(descriptor_, &status) == 0 && S_ISDIR(status.st_mode)) {
    close(descriptor_);
    reject("cannot read {}: {}", path_, system_message(EISDIR));
  }
}

File::~File() {
  close(descriptor_);
}

std::optional<std::int64_t> File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  return status.st_size;
}

std::size_t File::read(std::span<char> bytes, std::optional<std::int64_t> offset) const {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const std::span<char> rest = bytes.subspan(done);
    const ssize_t count =
        offset ? pread(descriptor_, rest.data(), rest.size(), *offset + static_cast<off_t>(done))
               : ::read(descriptor_, rest.data(), rest.size());
    if (count == 0) {
      break;
    }
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      fail("cannot read {}: {}", path_, system_message(errno));
    }
  }
  return done;
}

void File::sync() const {
  if (fsync(descriptor_) != 0) {
    cannot_write(path_, errno);
  }
}

void sync_folder(const std::string& path) {
  File(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), path).sync();
}

std::string hidden_sibling(const std::string& path) {
  std::random_device random;
  return std::filesystem::path(path).parent_path() /
         fmt::format(".tiga-{:08x}{:08x}", random(), random());
}

void File::write(std::string_view bytes, std::optional<std::int64_t> offset) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const std::string_view rest = bytes.substr(done);
    const ssize_t count =
        offset ? pwrite(descriptor_, rest.data(), rest.size(), *offset + static_cast<off_t>(done))
               : ::write(descriptor_, rest.data(), rest.size());
    if (count >= 0) {
      done += count;
    } else if (errno != EINTR) {
      cannot_write(path_, errno);
    }
  }
}

AtomicFile::AtomicFile(const std::string& path) : file_(open_draft(path), path) {}

int AtomicFile::open_draft(const std::string& path) {
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists ? access(path.c_str(), W_OK) != 0 : errno != ENOENT) {
    unwritable(path, errno);
  }
  int descriptor = -1;
  if (exists && !S_ISREG(status.st_mode)) {
    destination_ = path;
    descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // A link is followed, so that it still leads to the new content.
    const std::filesystem::path target = std::filesystem::weakly_canonical(path);
    if (!target.has_filename()) {
      unwritable(path, EISDIR);
    }
    destination_ = target;
    draft_ = hidden_sibling(target);
    descriptor = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                      exists ? status.st_mode & 0777 : 0666);
  }
  if (descriptor < 0) {
    unwritable(path, errno);
  }
  return descriptor;
}

void AtomicFile::check(const std::string& path) {
  // Opening and closing a pipe would end it for its reader.
  if (std::error_code ignored; !std::filesystem::is_fifo(path, ignored)) {
    const AtomicFile trial(path);
  }
}

AtomicFile::~AtomicFile() {
  if (!draft_.empty()) {
    unlink(draft_.c_str());
  }
}

void AtomicFile::write(std::string_view bytes) const {
  file_.write(bytes);
  // The disk works on a large piece while the caller prepares the next, which shortens sync().
  constexpr std::size_t large = 1 << 20;
  if (bytes.size() >= large) {
    sync_file_range(file_.descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
}

void AtomicFile::sync() const {
  if (!draft_.empty()) {
    file_.sync();
  }
}

void AtomicFile::commit_new() {
  if (link(draft_.c_str(), destination_.c_str()) != 0) {
    cannot_write(file_.path(), errno);
  }
}

void AtomicFile::commit() {
  if (!draft_.empty() && rename(draft_.c_str(), destination_.c_str()) != 0) {
    cannot_write(file_.path(), errno);
  }
  draft_.clear();
}

} // namespace tiga
