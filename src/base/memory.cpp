#include "base/memory.hpp"

#include <sys/sysinfo.h>

#include "base/fail.hpp"

namespace tiga {

std::uint64_t machine_memory() {
  struct sysinfo machine{};
  sysinfo(&machine);
  return (machine.totalram + machine.totalswap) * machine.mem_unit;
}

void check_memory(std::int64_t bytes, std::string_view what) {
  const std::uint64_t available = machine_memory();
  if (std::cmp_greater(bytes, available)) {
    reject("a rank needs at least {} MiB for {}, but this machine has {} MiB; use more machines",
           bytes >> 20, what, available >> 20);
  }
}

} // namespace tiga
