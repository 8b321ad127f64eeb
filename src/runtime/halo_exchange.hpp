#pragma once

#include "partition/halo_map.hpp"

namespace tiga::runtime {

/// The buffers with which a halo map carries some fields, in one message a peer. It can be used
/// again and again without allocating: pack each field, start, wait for transfer(), unpack.
class HaloExchange {
public:
  /// `row_bytes` has an entry for each field. `map` must outlive the exchange.
  HaloExchange(comm::Communicator& comm, const partition::HaloMap& map,
               std::vector<std::size_t> row_bytes, std::uint64_t signature);

  void pack(std::size_t field, const std::byte* owned);

  /// Collective, and never blocks.
  void start();
  comm::Transfer& transfer() const { return *transfer_; }

  /// Does nothing for a single field whose ghosts arrive in place.
  void unpack();

  const Buffer& ghosts(std::size_t field) const { return ghosts_[field]; }
  std::size_t bytes_sent() const { return outgoing_.size(); }

private:
  /// Where a field's rows start in a peer's message, counted from the start of all messages.
  std::size_t offset_of(const partition::HaloMap::Peer& peer, std::size_t field) const;

  comm::Communicator& comm_;
  const partition::HaloMap& map_;
  std::vector<std::size_t> row_bytes_;
  std::size_t total_row_bytes_;
  std::uint64_t signature_;
  Buffer outgoing_;
  Buffer incoming_;
  std::vector<Buffer> ghosts_;
  std::vector<comm::Message> sends_;
  std::vector<comm::Message> receives_;
  std::unique_ptr<comm::Transfer> transfer_;
};

/// Collective. The ghosts of one field.
Buffer fetch_ghosts(comm::Communicator& comm, const partition::HaloMap& map, const Buffer& owned,
                    std::size_t row_bytes);

/// Collective. The map in reverse: each ghost row goes back to its owner, who adds it to the owned
/// row. Peers are added in rank order. A row has `width` elements.
void add_ghosts_to_owners(comm::Communicator& comm, const partition::HaloMap& map,
                          const Buffer& ghosts, const Buffer& owned, DType dtype,
                          std::int64_t width);

} // namespace tiga::runtime
