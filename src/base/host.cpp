#include "base/host.hpp"

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <unistd.h>

#include "base/hash.hpp"

namespace tiga {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::uint64_t host_key() {
  std::string key;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> key;
  for (const char* space : {"/proc/thread-self/ns/net", "/proc/self/ns/pid"}) {
    std::error_code ignored;
    key += std::filesystem::read_symlink(space, ignored);
  }
  return hash_of(key + host_name());
}

} // namespace tiga
