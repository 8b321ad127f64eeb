#include "transports/tcp/tcp_transport.hpp"

#include <algorithm>

#include <netinet/tcp.h>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "transports/tcp/rendezvous.hpp"

namespace tiga::transports::tcp {
namespace {

using comm::Posting;

struct Header {
  std::uint64_t stamp = 0;
  std::uint64_t size = 0;
};

/// One direction of a connection. A message is its header and then its bytes.
struct Stream {
  std::vector<Posting*> queue;
  Header header;         // of the first in the queue
  std::size_t moved = 0; // of that message, with the header

  std::array<asio::mutable_buffer, 2> rest() {
    const std::size_t of_header = std::min(moved, sizeof header);
    return {asio::buffer(&header, sizeof header) + of_header,
            asio::buffer(queue.front()->data, queue.front()->size) + (moved - of_header)};
  }

  void finish_if_whole() {
    if (moved == sizeof header + queue.front()->size) {
      moved = 0;
      comm::settle(*queue.front());
      queue.erase(queue.begin());
    }
  }
};

struct Connection {
  int peer;
  Socket socket;
  Stream outgoing = {};
  Stream incoming = {};
  std::error_code lost = {};

  bool idle() const { return outgoing.queue.empty() && incoming.queue.empty(); }

  /// Says whether there may be more to move at once.
  bool note(const std::error_code& error) {
    lost = error && error != asio::error::would_block && !lost ? error : lost;
    return !error;
  }

  void send() {
    for (std::error_code error; !outgoing.queue.empty() && note(error);) {
      outgoing.header = {outgoing.queue.front()->stamp, outgoing.queue.front()->size};
      outgoing.moved += socket.write_some(outgoing.rest(), error);
      outgoing.finish_if_whole();
    }
  }

  void receive() {
    for (std::error_code error; !incoming.queue.empty() && note(error);) {
      incoming.moved += socket.read_some(incoming.rest(), error);
      Posting& first = *incoming.queue.front();
      if (incoming.moved >= sizeof(Header) &&
          (incoming.header.stamp != first.stamp || incoming.header.size != first.size)) {
        comm::settle(first, false);
        incoming.queue.clear();
        return;
      }
      incoming.finish_if_whole();
    }
  }

  /// The peer's system acknowledges what it is sent, even while the peer is busy or stopped. If it
  /// does not, this link is cut, though the heartbeats may still get through on theirs.
  void check_acknowledgements(double timeout) {
    tcp_info state{};
    socklen_t size = sizeof state;
    if (getsockopt(socket.native_handle(), IPPROTO_TCP, TCP_INFO, &state, &size) == 0 &&
        state.tcpi_retransmits + state.tcpi_probes > 2 &&
        state.tcpi_last_ack_recv > 1000 * timeout) {
      note(asio::error::timed_out);
    }
  }
};

/// It reads and writes only for postings, straight from and into their memory.
class TcpTransport final : public comm::Transport {
public:
  TcpTransport(const TcpOptions& options, std::shared_ptr<asio::io_context> context,
               std::vector<std::optional<Socket>> sockets)
      : rank_(options.rank), timeout_(options.patience.timeout_seconds),
        context_(std::move(context)), connections_(sockets.size()) {
    for (int peer = 0; peer < size(); ++peer) {
      if (std::optional<Socket>& socket = sockets[peer]) {
        set_up(*socket);
        connections_[peer] = std::make_unique<Connection>(Connection{peer, std::move(*socket)});
      }
    }
  }

  std::string_view name() const override { return "tcp"; }
  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(connections_.size()); }

  void post(std::span<Posting> batch) override {
    for (Posting& posting : batch) {
      Connection* connection = connections_.at(posting.peer).get();
      ensure(connection != nullptr, "a message has a connection");
      if (std::ranges::find(busy_, connection) == busy_.end()) {
        busy_.push_back(connection);
      }
      if (posting.incoming != 0) {
        connection->incoming.queue.push_back(&posting);
      } else {
        connection->outgoing.queue.push_back(&posting);
        connection->send();
      }
    }
  }

  void progress() override {
    const bool check = now() > next_check_;
    next_check_ = check ? now() + 0.25 : next_check_;
    const Connection* broken = nullptr;
    for (Connection* connection : busy_) {
      connection->send();
      connection->receive();
      if (check) {
        connection->check_acknowledgements(timeout_);
      }
      if (connection->lost && !connection->idle() && broken == nullptr) {
        // It is reported once, so that messages to the others can still be moved.
        broken = connection;
        connection->outgoing.queue.clear();
        connection->incoming.queue.clear();
      }
    }
    std::erase_if(busy_, std::mem_fn(&Connection::idle));
    if (broken != nullptr) {
      fail(PeerFault::connection, "rank {} died, left or is cut off: its connection to rank {} {}",
           broken->peer, rank_,
           broken->lost == asio::error::eof ? "closed" : "failed: " + broken->lost.message());
    }
  }

private:
  /// Probes find a cut link on which this rank only waits to receive.
  void set_up(Socket& socket) const {
    socket.non_blocking(true);
    socket.set_option(asio::ip::tcp::no_delay(true));
    socket.set_option(asio::socket_base::keep_alive(true));
    const int seconds = static_cast<int>(std::clamp(timeout_ / 4, 1.0, 3600.0));
    for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL}) {
      setsockopt(socket.native_handle(), IPPROTO_TCP, option, &seconds, sizeof seconds);
    }
  }

  int rank_;
  double timeout_;
  double next_check_ = 0;
  std::shared_ptr<asio::io_context> context_;
  std::vector<std::unique_ptr<Connection>> connections_;
  std::vector<Connection*> busy_;
};

} // namespace
} // namespace tiga::transports::tcp

void tiga_connect_tcp(const tiga::transports::TcpOptions& options, tiga::transports::TcpJob& job) {
  using tiga::transports::tcp::TcpTransport;
  auto mesh = tiga::transports::tcp::meet(options);
  job.lanes.data = std::make_unique<TcpTransport>(options, mesh.context, std::move(mesh.data));
  job.lanes.control =
      std::make_unique<TcpTransport>(options, mesh.context, std::move(mesh.control));
  job.address = mesh.address;
}
