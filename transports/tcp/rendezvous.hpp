#pragma once

#include <vector>

#include <asio/io_context.hpp>

#include "transports/tcp/handshake.hpp"
#include "transports/tcp/tcp_transport.hpp"

namespace tiga::transports::tcp {

/// A rank's connections. No listener is open any more.
struct Mesh {
  std::shared_ptr<asio::io_context> context; ///< It must outlive the sockets.
  std::vector<std::optional<Socket>> data;   ///< By peer.
  std::vector<std::optional<Socket>> control;
  std::string address;
};

/// Collective. Every rank calls the host, which tells them all where the others listen. Each then
/// calls those with lower ranks.
Mesh meet(const TcpOptions& options);

} // namespace tiga::transports::tcp
