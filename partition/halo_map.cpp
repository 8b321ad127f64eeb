#include "partition/halo_map.hpp"

#include "base/hash.hpp"
#include "base/rows.hpp"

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

std::vector<comm::Message> messages_of(const std::vector<HaloMap::Peer>& peers, const Buffer& rows,
                                       std::size_t row_bytes) {
  std::vector<comm::Message> messages;
  messages.reserve(peers.size());
  for (const HaloMap::Peer& peer : peers) {
    messages.push_back({peer.rank, rows.slice(peer.first * row_bytes, peer.count * row_bytes)});
  }
  return messages;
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

Buffer HaloMap::with_ghosts(comm::Communicator& comm, const Buffer& owned,
                            std::size_t row_bytes) const {
  const Buffer outgoing = Buffer::allocate(send_rows.size() * row_bytes);
  gather_rows(outgoing.data(), owned.data(), IndexArray(send_rows), row_bytes);
  Buffer all = Buffer::allocate(owned.size() + (ghosts() * row_bytes));
  copy_bytes(all.data(), owned.data(), owned.size());
  comm.exchange(messages_of(sends, outgoing, row_bytes),
                messages_of(receives, all.slice(owned.size(), ghosts() * row_bytes), row_bytes),
                comm.enter_call(hash_of("with_ghosts", row_bytes)));
  return all;
}

Buffer HaloMap::fold_ghosts(comm::Communicator& comm, const Buffer& rows, Fold fold, DType dtype,
                            std::int64_t width) const {
  const std::size_t row_bytes = width * size_of(dtype);
  const std::size_t owned = rows.size() - (ghosts() * row_bytes);
  const Buffer incoming = Buffer::allocate(send_rows.size() * row_bytes);
  comm.exchange(messages_of(receives, rows.slice(owned, rows.size() - owned), row_bytes),
                messages_of(sends, incoming, row_bytes),
                comm.enter_call(hash_of("fold_ghosts", row_bytes)));
  for (const Peer& peer : sends) {
    fold_rows(fold, dtype, rows.data(), incoming.data() + (peer.first * row_bytes),
              IndexArray(send_rows.slice(peer.first, peer.count)), width);
  }
  return rows.slice(0, owned);
}

} // namespace tiga::partition
