#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tiga {

/// Compiled code on disk, shared by all of a user's processes. An entry that is damaged is a miss,
/// and a folder that cannot be used is an empty cache: neither is an error.
class CodeCache {
public:
  /// Uses $TIGA_CACHE_DIR, else $XDG_CACHE_HOME/tiga, else ~/.cache/tiga.
  CodeCache();

  /// Makes `folder` if need be. It is used only if nobody but the user can write to it, since what
  /// it holds is run.
  explicit CodeCache(const std::filesystem::path& folder);

  std::optional<std::string> find(const std::string& name) const;
  void keep(const std::string& name, const std::string& code) const;

private:
  std::filesystem::path folder_;
};

} // namespace tiga
