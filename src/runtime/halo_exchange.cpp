#include "runtime/halo_exchange.hpp"

#include <numeric>

#include "base/hash.hpp"
#include "base/rows.hpp"

namespace tiga::runtime {
namespace {

using partition::HaloMap;

std::vector<comm::Message> messages_of(const std::vector<HaloMap::Peer>& peers, const Buffer& rows,
                                       std::size_t row_bytes) {
  std::vector<comm::Message> messages;
  messages.reserve(peers.size());
  for (const HaloMap::Peer& peer : peers) {
    messages.push_back({peer.rank, rows.slice(peer.first * row_bytes, peer.count * row_bytes)});
  }
  return messages;
}

IndexArray part_of(const Array<std::uint32_t>& rows, const HaloMap::Peer& peer) {
  return IndexArray(rows.slice(peer.first, peer.count));
}

} // namespace

HaloExchange::HaloExchange(comm::Communicator& comm, const HaloMap& map,
                           std::vector<std::size_t> row_bytes, std::uint64_t signature)
    : comm_(comm), map_(map), row_bytes_(std::move(row_bytes)),
      total_row_bytes_(std::reduce(row_bytes_.begin(), row_bytes_.end())),
      signature_(mix(signature, total_row_bytes_)),
      outgoing_(touched_buffer(map.send_rows.size() * total_row_bytes_)),
      incoming_(touched_buffer(map.ghosts() * total_row_bytes_)),
      sends_(messages_of(map.sends, outgoing_, total_row_bytes_)),
      receives_(messages_of(map.receives, incoming_, total_row_bytes_)),
      transfer_(comm.make_transfer()) {
  const bool in_place = row_bytes_.size() == 1 && map.ghost_places.empty();
  for (const std::size_t bytes : row_bytes_) {
    ghosts_.push_back(in_place ? incoming_ : touched_buffer(map.ghosts() * bytes));
  }
}

std::size_t HaloExchange::offset_of(const HaloMap::Peer& peer, std::size_t field) const {
  const auto before = std::span(row_bytes_).first(field);
  return (peer.first * total_row_bytes_) + (peer.count * std::reduce(before.begin(), before.end()));
}

void HaloExchange::pack(std::size_t field, const std::byte* owned) {
  for (const HaloMap::Peer& peer : map_.sends) {
    gather_rows(outgoing_.data() + offset_of(peer, field), owned, part_of(map_.send_rows, peer),
                row_bytes_[field]);
  }
}

void HaloExchange::start() {
  transfer_->start(sends_, receives_, comm_.enter_call(signature_));
}

void HaloExchange::unpack() {
  for (std::size_t field = 0; field < ghosts_.size(); ++field) {
    std::byte* ghosts = ghosts_[field].data();
    if (ghosts == incoming_.data()) {
      continue;
    }
    for (const HaloMap::Peer& peer : map_.receives) {
      const std::byte* arrived = incoming_.data() + offset_of(peer, field);
      if (map_.ghost_places.empty()) {
        copy_bytes(ghosts + (peer.first * row_bytes_[field]), arrived,
                   peer.count * row_bytes_[field]);
      } else {
        scatter_rows(ghosts, arrived, part_of(map_.ghost_places, peer), row_bytes_[field]);
      }
    }
  }
}

Buffer fetch_ghosts(comm::Communicator& comm, const HaloMap& map, const Buffer& owned,
                    std::size_t row_bytes) {
  HaloExchange exchange(comm, map, {row_bytes}, hash_of("fetch_ghosts"));
  exchange.pack(0, owned.data());
  exchange.start();
  comm.wait(exchange.transfer());
  exchange.unpack();
  return exchange.ghosts(0);
}

void add_ghosts_to_owners(comm::Communicator& comm, const HaloMap& map, const Buffer& ghosts,
                          const Buffer& owned, DType dtype, std::int64_t width) {
  const std::size_t row_bytes = width * size_of(dtype);
  Buffer outgoing = ghosts;
  if (!map.ghost_places.empty()) {
    outgoing = Buffer::allocate(ghosts.size());
    gather_rows(outgoing.data(), ghosts.data(), IndexArray(map.ghost_places), row_bytes);
  }
  const Buffer incoming = Buffer::allocate(map.send_rows.size() * row_bytes);
  comm.exchange(messages_of(map.receives, outgoing, row_bytes),
                messages_of(map.sends, incoming, row_bytes),
                comm.enter_call(hash_of("add_ghosts_to_owners", row_bytes)));
  for (const HaloMap::Peer& peer : map.sends) {
    const IndexArray rows = part_of(map.send_rows, peer);
    const Buffer sums = Buffer::allocate(peer.count * row_bytes);
    gather_rows(sums.data(), owned.data(), rows, row_bytes);
    fold_elements(Fold::sum, dtype, sums.data(), sums.data(),
                  incoming.data() + (peer.first * row_bytes), peer.count * width);
    scatter_rows(owned.data(), sums.data(), rows, row_bytes);
  }
}

} // namespace tiga::runtime
