#pragma once

#include <vector>

#include "comm/transport.hpp"

namespace tiga::transports {

/// The transports of `size` ranks that are threads of this process, in rank order.
std::vector<std::unique_ptr<comm::Transport>> connect_local(int size);

} // namespace tiga::transports
