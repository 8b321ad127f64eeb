#include "device/libraries.hpp"

#include <filesystem>
#include <mutex>

#include "base/fail.hpp"
#include "base/host.hpp"

namespace tiga::device {
namespace {

namespace fs = std::filesystem;

std::mutex wheel_mutex;
std::vector<fs::path> wheel_folders;

/// The empty path stands for the loader's own search, which also finds a copy that Torch loaded.
std::vector<fs::path> folders_to_search() {
  std::vector<fs::path> folders{""};
  for (const std::string& toolkit :
       {variable("CUDA_HOME"), variable("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!toolkit.empty()) {
      folders.push_back(fs::path(toolkit) / "lib64");
    }
  }
  std::unique_lock lock(wheel_mutex);
  std::vector<fs::path> wheels = wheel_folders;
  lock.unlock();
  // libtiga is in a package of a site-packages, or in the `lib` of a virtual environment.
  wheels.push_back(library_folder().parent_path() / "nvidia");
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(library_folder(), missing)) {
    if (entry.path().filename().string().starts_with("python3")) {
      wheels.push_back(entry.path() / "site-packages" / "nvidia");
    }
  }
  for (const fs::path& wheel : wheels) {
    for (const auto& package : fs::directory_iterator(wheel, missing)) {
      folders.push_back(package.path() / "lib");
    }
  }
  return folders;
}

} // namespace

void add_wheel_folder(const std::string& folder) {
  const std::scoped_lock lock(wheel_mutex);
  wheel_folders.emplace_back(folder);
}

Library::Library(const std::string& chosen, const std::vector<std::string>& names,
                 std::string_view remedy)
    : path_(chosen) {
  if (!chosen.empty()) {
    return;
  }
  const std::vector<fs::path> folders = folders_to_search();
  for (const std::string& name : names) {
    for (const fs::path& folder : folders) {
      if (const std::optional<std::string> found = find_library(folder / name)) {
        path_ = *found;
        return;
      }
    }
  }
  fail("{} was not found: {}", names.front(), remedy);
}

} // namespace tiga::device
