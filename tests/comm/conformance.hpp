#pragma once

#include "comm/communicator.hpp"

namespace tiga::test {

/// Collective. What every transport must get right, on any number of ranks.
void check_transport(comm::Communicator& comm);

/// Collective, on two ranks or more. Each sends the next one message of that size.
void check_long_message(comm::Communicator& comm, std::size_t bytes);

/// Collective, on two ranks or more. Each way for rank 1 to fall out of step, which must throw on
/// every rank: "call", "size", "skip" and "error".
void fall_out_of_step(comm::Communicator& comm, std::string_view how);

} // namespace tiga::test
