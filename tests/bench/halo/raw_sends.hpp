#pragma once

// The peers of a halo exchange between two ranks. Each gives a function that makes one exchange.

#include <functional>

#include "base/array.hpp"
#include "comm/communicator.hpp"

namespace tiga::bench {

using Swap = std::function<void(const Buffer& sent, const Buffer& received)>;

/// Collective. One message each way, by the library of `comm`'s transport and nothing of Tiga's.
Swap raw_sends(comm::Communicator& comm, const std::string& provider);

} // namespace tiga::bench

/// Collective. VecScatter, with which each rank gets the other's `rows` as its `ghosts`.
extern "C" void petsc_scatter(const tiga::Array<double>& owned,
                              const tiga::Array<std::uint32_t>& rows,
                              const tiga::Array<double>& ghosts, std::function<void()>& exchange);
