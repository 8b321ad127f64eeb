#pragma once

#include <vector>

#include "comm/transport.hpp"

namespace tiga::transports {

/// The lanes of `size` ranks that are threads of this process, in rank order.
std::vector<comm::Lanes> connect_local(int size);

} // namespace tiga::transports
