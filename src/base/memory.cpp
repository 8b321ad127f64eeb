#include "base/memory.hpp"

#include <bit>
#include <fstream>

#include <sys/sysinfo.h>

#include "base/fail.hpp"

namespace tiga {

std::uint64_t machine_memory() {
  struct sysinfo machine{};
  sysinfo(&machine);
  return (machine.totalram + machine.totalswap) * machine.mem_unit;
}

std::int64_t cache_bytes_for(int threads) {
  // sysconf gives the sum of a socket's caches, of which a core reaches only one.
  static const std::int64_t each_core = [] {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index3/";
    std::int64_t kibibytes = 0;
    std::ifstream(folder + "size") >> kibibytes;
    std::ifstream map(folder + "shared_cpu_map");
    int cores = 0;
    for (std::uint32_t bits = 0; map >> std::hex >> bits; map.ignore()) {
      cores += std::popcount(bits);
    }
    return 1024 * kibibytes / std::max(cores, 1);
  }();
  return each_core * threads / 2; // the rest goes to conflicts, and to other programs
}

void check_memory(std::int64_t bytes, std::string_view what) {
  const std::uint64_t available = machine_memory();
  if (std::cmp_greater(bytes, available)) {
    reject("a rank needs at least {} MiB for {}, but this machine has {} MiB; use more machines",
           bytes >> 20, what, available >> 20);
  }
}

} // namespace tiga
