#include "tests/bench/halo/raw_sends.hpp"

#include <mpi.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <rdma/fi_tagged.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "comm/collectives.hpp"
#include "transports/fabric/endpoint.hpp"

namespace tiga::bench {
namespace {

Swap over_mpi(int peer) {
  return [peer](const Buffer& sent, const Buffer& received) {
    const auto size = static_cast<int>(sent.size());
    MPI_Sendrecv(sent.data(), size, MPI_BYTE, peer, 0, received.data(), size, MPI_BYTE, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  };
}

Swap over_sockets(comm::Communicator& comm) {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  int link = socket(AF_INET, SOCK_STREAM, 0);
  ensure(comm.rank() == 1 || (bind(link, generic, length) == 0 && listen(link, 1) == 0 &&
                              getsockname(link, generic, &length) == 0),
         "rank 0 listens");
  address = comm::all_gather(comm, address)[0];
  if (comm.rank() == 0) {
    close(std::exchange(link, accept(link, nullptr, nullptr)));
  } else {
    ensure(connect(link, generic, length) == 0, "rank 1 connects");
  }
  const int yes = 1;
  setsockopt(link, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return [link](const Buffer& sent, const Buffer& received) {
    const std::size_t size = sent.size();
    for (std::size_t out = 0, in = 0; out < size || in < size;) {
      if (out < size) {
        out += std::max<ssize_t>(send(link, sent.data() + out, size - out, MSG_DONTWAIT), 0);
      }
      if (in < size) {
        in += std::max<ssize_t>(recv(link, received.data() + in, size - in, MSG_DONTWAIT), 0);
      }
    }
  };
}

Swap over_fabric(comm::Communicator& comm, const std::string& provider) {
  struct Job : TigaJob {
    comm::Communicator& comm;
    const std::string& provider;
  };
  const auto option = [](const TigaJob* job, const char*) {
    return static_cast<const Job*>(job)->provider.c_str();
  };
  const auto gather = [](const TigaJob* job, const void* own, void* all, std::size_t size) {
    const Buffer bytes =
        comm::all_gather_bytes(static_cast<const Job*>(job)->comm, Buffer::copy_of(own, size));
    std::copy_n(bytes.data(), bytes.size(), static_cast<std::byte*>(all));
    return 0;
  };
  const Job job{{comm.rank(), 2, 1, "127.0.0.1", 0, option, gather, nullptr}, comm, provider};
  return [own = std::make_shared<transports::fabric::Endpoint>(job),
          peer = 1 - comm.rank()](const Buffer& sent, const Buffer& received) {
    std::array<fi_context2, 2> contexts{};
    fi_cq_tagged_entry entry{};
    int done = 0;
    const auto poll = [&] { done += fi_cq_read(own->completions.get(), &entry, 1) == 1 ? 1 : 0; };
    fi_trecv(own->endpoint.get(), received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, 0, 0,
             contexts.data());
    while (fi_tsend(own->endpoint.get(), sent.data(), sent.size(), nullptr, peer, 0,
                    &contexts[1]) != 0) {
      poll();
    }
    while (done < 2) {
      poll();
    }
  };
}

} // namespace

Swap raw_sends(comm::Communicator& comm, const std::string& provider) {
  if (comm.transport().name() == "mpi") {
    return over_mpi(1 - comm.rank());
  }
  return provider.empty() ? over_sockets(comm) : over_fabric(comm, provider);
}

} // namespace tiga::bench
