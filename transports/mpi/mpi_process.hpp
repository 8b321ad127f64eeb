#pragma once

// MPI starts and ends once in a process, and neither call has a deadline.

#include <string>

#include "comm/waiting.hpp"

namespace tiga::transports::mpi {

std::string describe(int code);
void check(int code, std::string_view call);

bool started();

/// Starts MPI, unless it has been started.
void start(const comm::Patience& patience);

/// Throws if ranks have not met in time.
void pause_in_start_up(comm::Backoff& backoff, const comm::Patience& patience);

/// From here on MPI_Finalize would wait for ranks that are gone. It is then skipped, or turned into
/// MPI_Abort if the program calls it.
void note_failure();

/// Whether a collective call can still be made.
bool usable();

} // namespace tiga::transports::mpi
