#pragma once

#include "comm/communicator.hpp"
#include "tiga/runtime.hpp"
#include "transports/nccl/nccl_transport.hpp"

namespace tiga::api {

/// What the Python package asks of a rendezvous beyond the public options.
struct Hosting {
  std::optional<bool> hosts = {};               ///< Whether this rank does. Usually rank 0.
  std::function<void(int port)> listening = {}; ///< As in TcpOptions; the port may then be 0.
  /// Carries the data in the end. TCP then only has to carry the heartbeats.
  std::function<std::unique_ptr<comm::Transport>()> data_lane = {};
  /// With it, ranks that know of each other by nothing else meet through NCCL.
  std::optional<std::string> nccl_id = {};
};

/// The one at `path`, or else the one that is found.
std::unique_ptr<transports::NcclLibrary> load_nccl(const std::string& path);

/// Collective. Joins the job that the options or the launcher describe, or else makes one of a
/// single rank.
std::unique_ptr<comm::Communicator> connect(const RuntimeOptions& options,
                                            const Hosting& hosting = {});

} // namespace tiga::api
