#pragma once

#include <array>
#include <csignal>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tiga {

/// Puts the handlers of the usual signals back as they were. Some libraries take them over as they
/// load or start.
class KeptSignals {
public:
  KeptSignals();
  ~KeptSignals();
  KeptSignals(const KeptSignals&) = delete;
  KeptSignals& operator=(const KeptSignals&) = delete;

private:
  static constexpr std::array signals{SIGINT, SIGTERM, SIGSEGV, SIGBUS,
                                      SIGILL, SIGABRT, SIGHUP,  SIGFPE};
  std::array<struct sigaction, signals.size()> handlers_{};
};

/// Where libtiga is.
std::filesystem::path library_folder();

/// Whether this build has the module `name`.
bool has_module(std::string_view name);

/// Loads the module `name` from the file `tiga-NAME.so` beside libtiga, and returns its `symbol`.
/// A module stays loaded, its symbols stay private, and signal handlers are left as they were.
/// `feature` is what the error calls it when this build has no such module.
void* module_symbol(std::string_view name, const char* symbol, std::string_view feature);

/// The same for a system library, which is found by its soname.
void* library_symbol(const std::string& library, const char* symbol);

/// Loads a library likewise, and returns its path, unless it cannot be loaded.
std::optional<std::string> find_library(const std::string& library);

} // namespace tiga
