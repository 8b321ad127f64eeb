#pragma once

#include "comm/communicator.hpp"
#include "tiga/runtime.hpp"

namespace tiga::api {

/// What the Python package asks of a rendezvous beyond the public options.
struct Hosting {
  std::optional<bool> hosts = {};               ///< Whether this rank does. Usually rank 0.
  std::function<void(int port)> listening = {}; ///< As in TcpOptions; the port may then be 0.
  /// Carries the data in the end. TCP then only has to carry the heartbeats.
  std::function<std::unique_ptr<comm::Transport>()> data_lane = {};
};

/// Collective. Joins the job that the options or the launcher describe, or else makes one of a
/// single rank.
std::unique_ptr<comm::Communicator> connect(const RuntimeOptions& options,
                                            const Hosting& hosting = {});

} // namespace tiga::api
