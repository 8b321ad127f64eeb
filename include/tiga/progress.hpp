#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tiga {

/// Told how far a stage has come, on the thread that called Tiga. `total` is 0 when it is unknown.
using Progress = std::function<void(std::string_view stage, std::int64_t done, std::int64_t total)>;

} // namespace tiga
