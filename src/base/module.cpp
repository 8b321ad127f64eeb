#include "base/module.hpp"

#include <array>
#include <csignal>
#include <filesystem>
#include <mutex>

#include <dlfcn.h>

#include "base/fail.hpp"

namespace tiga {
namespace {

/// Some libraries that MPI and libfabric pull in take over SIGINT and others as they load.
void* open_keeping_signals(const std::string& library) {
  constexpr std::array signals{SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGHUP, SIGFPE};
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::array<struct sigaction, signals.size()> handlers{};
  for (std::size_t index = 0; index < signals.size(); ++index) {
    sigaction(signals.at(index), nullptr, &handlers.at(index));
  }
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  for (std::size_t index = 0; index < signals.size(); ++index) {
    sigaction(signals.at(index), &handlers.at(index), nullptr);
  }
  return handle;
}

std::filesystem::path module_folder() {
  Dl_info library{};
  ensure(dladdr(reinterpret_cast<void*>(&module_folder), &library) != 0, "libtiga has a path");
  return std::filesystem::canonical(library.dli_fname).parent_path();
}

} // namespace

void* library_symbol(const std::string& library, const char* symbol) {
  void* handle = open_keeping_signals(library);
  void* address = handle == nullptr ? nullptr : dlsym(handle, symbol);
  if (address == nullptr) {
    fail("cannot load {}: {}", library, dlerror());
  }
  return address;
}

void* module_symbol(std::string_view name, const char* symbol, std::string_view feature) {
  const std::filesystem::path path = module_folder() / fmt::format("tiga-{}.so", name);
  if (!std::filesystem::exists(path)) {
    reject("this build of Tiga has no {} support ({} is missing); configure it with -D{}=enabled",
           feature, path.string(), name);
  }
  return library_symbol(path, symbol);
}

} // namespace tiga
