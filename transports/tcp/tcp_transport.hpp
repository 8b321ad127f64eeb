#pragma once

#include <string>

#include "comm/transport.hpp"
#include "comm/waiting.hpp"

namespace tiga::transports {

struct TcpOptions {
  int rank = 0;
  int size = 1;
  /// One rank listens at `port`, and the others join it at `host`.
  bool hosts = false;
  std::string host = {};
  int port = 0;
  std::string bind = {};  ///< The one address that this rank listens on. Empty means all.
  std::string token = {}; ///< If it is empty: TIGA_TOKEN, or else the user's token file.
  /// Whether the data lane too only has to reach the neighbours, as another will replace it.
  bool neighbours_only = false;
  /// Tells the hosting rank its port, which the system chooses if `port` is 0, before it waits.
  std::function<void(int port)> listening = {};
  comm::Patience patience = {};
};

struct TcpJob {
  comm::Lanes lanes;
  std::string address; ///< At which the other ranks reach this one; empty in a job of one rank.
};

} // namespace tiga::transports

/// The entry point of the module `tcp`. Collective, and the ranks may come in any order.
extern "C" void tiga_connect_tcp(const tiga::transports::TcpOptions& options,
                                 tiga::transports::TcpJob& job);
