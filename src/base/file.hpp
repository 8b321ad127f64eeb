#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tiga {

/// An open file whose errors name its path.
class File {
public:
  /// Opens for reading. A missing or unreadable file is an input error.
  explicit File(std::string path);
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }

  /// The size of a regular file. A pipe or a device has none.
  std::optional<std::int64_t> size() const;

  /// Fills `bytes` from `offset`, or from the current position without one. Returns how many bytes
  /// it read, which is fewer only at the end of the file.
  std::size_t read(std::span<char> bytes, std::optional<std::int64_t> offset = {}) const;

  void write(std::string_view bytes, std::optional<std::int64_t> offset = {}) const;

  /// Waits until the content is on disk.
  void sync() const;

private:
  int descriptor_;
  std::string path_;
};

/// A file that appears whole or not at all. It is written beside its destination under a hidden
/// name, and removed unless commit() succeeds. A device or a pipe is written directly.
class AtomicFile {
public:
  /// Throws an input error if `path` cannot be written.
  explicit AtomicFile(const std::string& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  /// Throws what the constructor would, and leaves no trace.
  static void check(const std::string& path);

  void write(std::string_view bytes) const;

  /// Where the content is until commit(), for libraries that open files by name.
  const std::string& draft_path() const { return draft_.empty() ? destination_ : draft_; }

  /// Waits until the content is on disk, so that only the renaming is left to go wrong.
  void sync() const;

  /// Gives the file its name. Call sync() first unless readers verify the content themselves.
  void commit();

  /// The same, but it throws if a file has that name by now.
  void commit_new();

private:
  int open_draft(const std::string& path);

  std::string destination_;
  std::string draft_;
  File file_;
};

/// A name beside `path` for a draft of it.
std::string hidden_sibling(const std::string& path);

/// Waits until the names in a folder are on disk.
void sync_folder(const std::string& path);

} // namespace tiga
