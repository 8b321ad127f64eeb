#include "partition/halo_map.hpp"

namespace tiga::partition {
namespace {

std::vector<HaloMap::Peer> peers_of(const std::vector<std::int64_t>& starts) {
  std::vector<HaloMap::Peer> peers;
  for (int rank = 0; rank + 1 < std::ssize(starts); ++rank) {
    if (starts[rank + 1] > starts[rank]) {
      peers.push_back({rank, starts[rank], starts[rank + 1] - starts[rank]});
    }
  }
  return peers;
}

} // namespace

HaloMap HaloMap::request(comm::Communicator& comm, const Ownership& ownership,
                         const Array<std::int64_t>& ascending) {
  std::vector<std::int64_t> counts(comm.size());
  const Array<std::uint32_t> rows(ascending.size());
  int owner = 0;
  for (std::int64_t ghost = 0; ghost < rows.size(); ++ghost) {
    if (ascending[ghost] >= ownership.end(owner)) {
      owner = ownership.owner(ascending[ghost]);
    }
    rows[ghost] = ascending[ghost] - ownership.begin(owner);
    ++counts[owner];
  }
  const comm::Route route(comm, counts);
  return {peers_of(route.received()), peers_of(route.sent()), route.deliver(rows), {}};
}

} // namespace tiga::partition
