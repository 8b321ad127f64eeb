#pragma once

#include <cstdint>
#include <string>

namespace tiga {

/// The value of an environment variable, or "".
std::string variable(const char* name);

std::string host_name();

/// Equal for processes that see each other: on one running system, with one network and one set of
/// process ids. Containers with a network of their own count as other hosts.
std::uint64_t host_key();

} // namespace tiga
