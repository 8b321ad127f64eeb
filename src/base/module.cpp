#include "base/module.hpp"

#include <mutex>

#include <dlfcn.h>
#include <link.h>

#include "base/fail.hpp"

namespace tiga {
namespace {

void* open_keeping_signals(const std::string& library) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const KeptSignals kept;
  return dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

std::filesystem::path module_path(std::string_view name) {
  return library_folder() / fmt::format("tiga-{}.so", name);
}

} // namespace

KeptSignals::KeptSignals() {
  for (std::size_t index = 0; index < signals.size(); ++index) {
    sigaction(signals.at(index), nullptr, &handlers_.at(index));
  }
}

KeptSignals::~KeptSignals() {
  for (std::size_t index = 0; index < signals.size(); ++index) {
    sigaction(signals[index], &handlers_[index], nullptr);
  }
}

std::filesystem::path library_folder() {
  Dl_info library{};
  ensure(dladdr(reinterpret_cast<void*>(&module_path), &library) != 0, "libtiga has a path");
  return std::filesystem::canonical(library.dli_fname).parent_path();
}

std::optional<std::string> find_library(const std::string& library) {
  void* handle = open_keeping_signals(library);
  link_map* loaded = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) {
    return std::nullopt;
  }
  return loaded->l_name;
}

bool has_module(std::string_view name) {
  return std::filesystem::exists(module_path(name));
}

void* library_symbol(const std::string& library, const char* symbol) {
  void* handle = open_keeping_signals(library);
  void* address = handle == nullptr ? nullptr : dlsym(handle, symbol);
  if (address == nullptr) {
    fail("cannot load {}: {}", library, dlerror());
  }
  return address;
}

void* module_symbol(std::string_view name, const char* symbol, std::string_view feature) {
  const std::filesystem::path path = module_path(name);
  if (!has_module(name)) {
    reject("this build of Tiga has no {} support ({} is missing); configure it with -D{}=enabled",
           feature, path.string(), name);
  }
  return library_symbol(path, symbol);
}

} // namespace tiga
