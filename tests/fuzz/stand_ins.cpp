// Definitions that take the place of the library's in the fuzzer.

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "tiga/buffer.hpp"

namespace tiga {

/// Without the usual padding, in which the sanitizer would miss an overrun.
Buffer Buffer::allocate(std::size_t size) {
  return {std::shared_ptr<std::byte>(new std::byte[size], std::default_delete<std::byte[]>()),
          size};
}

/// A small machine, since a header of a few bytes may rightly ask for all of a large one.
void check_memory(std::int64_t bytes, std::string_view what) {
  if (bytes > (1 << 18)) {
    reject("there is no room for {}", what);
  }
}

} // namespace tiga
