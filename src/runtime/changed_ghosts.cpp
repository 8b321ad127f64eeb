#include "runtime/changed_ghosts.hpp"

#include <cstring>
#include <numeric>

#include "base/fail.hpp"
#include "comm/collectives.hpp"

namespace tiga::runtime {

ChangedGhosts::ChangedGhosts(const partition::HaloMap& halo, std::int64_t owned,
                             std::size_t row_bytes)
    : halo_(halo), owned_(owned), row_bytes_(row_bytes), first_reader_(owned + 1),
      readers_(halo.send_rows.size()) {
  for (const std::uint32_t row : halo.send_rows) {
    ++first_reader_[row];
  }
  std::partial_sum(first_reader_.begin(), first_reader_.end(), first_reader_.begin());
  for (const partition::HaloMap::Peer& peer : halo.sends) {
    for (std::uint32_t place = 0; place < peer.count; ++place) {
      readers_[--first_reader_[halo.send_rows[peer.first + place]]] = {peer.rank, place};
    }
  }
}

void ChangedGhosts::exchange(comm::Communicator& comm, std::byte* rows,
                             std::vector<std::uint32_t>& changed) const {
  const auto readers_of = [&](std::uint32_t row) {
    return std::span(readers_).subspan(first_reader_[row],
                                       first_reader_[row + 1] - first_reader_[row]);
  };
  std::vector<std::int64_t> counts(comm.size());
  for (const std::uint32_t row : changed) {
    for (const Reader& reader : readers_of(row)) {
      ++counts[reader.rank];
    }
  }
  const comm::Route route(comm, counts);

  // An entry is a place, and then its row.
  constexpr std::size_t place_bytes = sizeof(std::uint32_t);
  const std::size_t entry_bytes = place_bytes + row_bytes_;
  const Buffer sent = Buffer::allocate(route.sent().back() * entry_bytes);
  std::vector<std::int64_t> next = route.sent();
  for (const std::uint32_t row : changed) {
    for (const Reader& reader : readers_of(row)) {
      std::byte* entry = sent.data() + (next[reader.rank]++ * entry_bytes);
      std::memcpy(entry, &reader.place, place_bytes);
      std::memcpy(entry + place_bytes, rows + (row * row_bytes_), row_bytes_);
    }
  }
  const Buffer arrived = route.deliver(sent, entry_bytes);
  for (const partition::HaloMap::Peer& peer : halo_.receives) {
    for (std::int64_t index = route.received()[peer.rank]; index < route.received()[peer.rank + 1];
         ++index) {
      const std::byte* entry = arrived.data() + (index * entry_bytes);
      std::uint32_t place = 0;
      std::memcpy(&place, entry, place_bytes);
      ensure(place < peer.count, "a peer sends only ghosts");
      const std::uint32_t ghost = changed.emplace_back(owned_ + peer.first + place);
      std::memcpy(rows + (ghost * row_bytes_), entry + place_bytes, row_bytes_);
    }
  }
}

} // namespace tiga::runtime
