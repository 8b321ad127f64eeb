#include "base/code_cache.hpp"

#include <cstdlib>

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.hpp"
#include "base/hash.hpp"
#include "tiga/error.hpp"

namespace tiga {
namespace {

constexpr std::size_t checksum_size = 32;
constexpr std::int64_t largest_entry = std::int64_t{1} << 28;

std::filesystem::path default_folder() {
  for (const auto& [variable, below] :
       {std::pair("TIGA_CACHE_DIR", "."), {"XDG_CACHE_HOME", "tiga"}, {"HOME", ".cache/tiga"}}) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != '\0') {
      return (std::filesystem::path(value) / below / "").lexically_normal().parent_path();
    }
  }
  return {};
}

} // namespace

CodeCache::CodeCache() : CodeCache(default_folder()) {}

CodeCache::CodeCache(const std::filesystem::path& folder) {
  std::error_code ignored;
  std::filesystem::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  if (stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
      (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    folder_ = folder;
  }
}

std::optional<std::string> CodeCache::find(const std::string& name) const {
  if (std::error_code ignored; folder_.empty() || !is_regular_file(folder_ / name, ignored)) {
    return std::nullopt;
  }
  try {
    const File file(folder_ / name);
    std::string entry(std::min(file.size().value_or(0), largest_entry), '\0');
    entry.resize(file.read(entry));
    std::string code = entry.substr(std::min(checksum_size, entry.size()));
    return entry.starts_with(content_name(name + code)) ? std::optional(code) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void CodeCache::keep(const std::string& name, const std::string& code) const {
  if (folder_.empty()) {
    return;
  }
  try {
    AtomicFile file(folder_ / name);
    file.write(content_name(name + code) + code);
    file.commit();
  } catch (const Error&) {
    return; // a full or read-only folder only costs the next process a compilation
  }
}

} // namespace tiga
