#pragma once

#include <array>

#include "partition/halo_map.hpp"

namespace tiga::runtime {

/// The buffers with which a halo map carries some fields, in one message a peer. It can be used
/// again and again without allocating: pack, start, wait for transfer(), and unpack or fold.
///
/// For a peer on this host, host rows are packed straight into its memory, and the message only
/// says so.
class HaloExchange {
public:
  enum class Direction : std::uint8_t { to_ghosts, to_owners };

  /// Collective. `row_bytes` has an entry for each field. The fields and their ghosts are on
  /// `device`.
  HaloExchange(comm::Communicator& comm, const partition::HaloMap& map, Direction direction,
               std::vector<std::size_t> row_bytes, std::uint64_t signature, Device device = {});

  /// Opens the collective call. The fields must stay as they are until the transfer is complete.
  void pack(std::span<const Buffer* const> fields);

  /// Never waits for a peer.
  void start();
  comm::Transfer& transfer() { return transfer_; }

  /// Fills ghosts(). It copies nothing for a single field whose ghosts arrive in place.
  void unpack();

  /// Folds the rows that came back into the `owned` ones, peer by peer in rank order.
  void fold_into(std::size_t field, const Buffer& owned, Fold fold, DType dtype) const;

  /// The object stays, but unpack() may point it at other memory.
  const Buffer& ghosts(std::size_t field) const { return ghosts_[field]; }
  std::size_t bytes_sent() const { return bytes_sent_; }

private:
  using Peer = partition::HaloMap::Peer;

  /// Shared memory has two of each buffer, used in turns. A rank writes one only after the message
  /// of the turn between, which its reader sent when it was done with that buffer.
  template <class T> using ByTurn = std::array<T, 2>;

  struct Outlet {
    Peer peer;
    IndexArray rows;          ///< Empty if they are consecutive, from `peer.first`.
    ByTurn<Buffer> room = {}; ///< Empty if the rows are sent from where they are.
  };

  bool is_shared(const Peer& peer) const;
  std::size_t bytes_of(const Peer& peer) const { return peer.count * total_row_bytes_; }
  std::size_t offset_in_message(const Peer& peer, std::size_t field) const;
  Buffer arrived(const Peer& peer, std::size_t field) const;
  void make_inboxes_and_rooms();
  void list_messages();

  comm::Communicator& comm_;
  Device device_;
  IndexArray arrivals_; // the row that each row of the inbox is for, unless they are in order
  std::vector<std::size_t> row_bytes_;
  std::size_t total_row_bytes_;
  std::uint64_t signature_;
  std::vector<Outlet> outlets_;
  std::vector<Peer> inlets_;
  std::size_t bytes_sent_ = 0;
  ByTurn<Buffer> inbox_;
  std::vector<Buffer> ghosts_;
  bool lands_in_place_;
  std::vector<comm::Message> sends_; // first one for each outlet
  ByTurn<std::vector<comm::Message>> receives_;
  std::size_t turn_ = 0;
  comm::Stamp stamp_ = 0;
  comm::Transfer transfer_;
};

} // namespace tiga::runtime
