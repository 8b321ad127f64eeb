#pragma once

// What a rank learns from the way it was started.

#include "comm/communicator.hpp"

namespace tiga::api {

/// Collective. Joins the job that the launcher started, or makes a job of one rank without one.
/// `name` is as in RuntimeOptions.
std::unique_ptr<comm::Transport> connect(const std::string& name);

/// Collective. OMP_NUM_THREADS, or else the cores that this rank may run on, divided among the
/// ranks that have the same ones.
int default_threads(comm::Communicator& comm);

} // namespace tiga::api
