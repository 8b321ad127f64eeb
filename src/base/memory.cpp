#include "base/memory.hpp"

#include <sys/sysinfo.h>

#include "base/fail.hpp"

namespace tiga {

void check_memory(std::int64_t bytes, std::string_view what) {
  struct sysinfo machine{};
  sysinfo(&machine);
  const std::uint64_t available = (machine.totalram + machine.totalswap) * machine.mem_unit;
  if (std::cmp_greater(bytes, available)) {
    reject("a rank needs at least {} MiB for {}, but this machine has {} MiB; use more machines",
           bytes >> 20, what, available >> 20);
  }
}

} // namespace tiga
