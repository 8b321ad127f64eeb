#include "runtime/halo_exchange.hpp"

#include <numeric>
#include <optional>

#include "base/hash.hpp"
#include "base/numbers.hpp"
#include "comm/shared_memory.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"

namespace tiga::runtime {
namespace {

/// A shorter message is as quick to send as the notice of it.
constexpr std::size_t least_shared_bytes = 1024;

bool are_consecutive(const Array<std::uint32_t>& rows) {
  return std::ranges::adjacent_find(rows, [](auto row, auto next) { return next != row + 1; }) ==
         rows.end();
}

} // namespace

HaloExchange::HaloExchange(comm::Communicator& comm, const partition::HaloMap& map,
                           Direction direction, std::vector<std::size_t> row_bytes,
                           std::uint64_t signature, Device device)
    : comm_(comm), device_(device), row_bytes_(std::move(row_bytes)),
      total_row_bytes_(std::reduce(row_bytes_.begin(), row_bytes_.end())),
      signature_(mix(mix(signature, total_row_bytes_), static_cast<int>(direction))),
      lands_in_place_(row_bytes_.size() == 1 && map.ghost_places.empty()),
      transfer_(comm.transport()) {
  if (total_row_bytes_ == 0) {
    ghosts_.resize(row_bytes_.size());
    return;
  }
  const bool forward = direction == Direction::to_ghosts;
  inlets_ = forward ? map.receives : map.sends;
  const Array<std::uint32_t>& listed = forward ? map.send_rows : map.ghost_places;
  arrivals_ = device::on_device(device, IndexArray(forward ? map.ghost_places : map.send_rows));
  for (const Peer& peer : forward ? map.sends : map.receives) {
    Outlet& outlet = outlets_.emplace_back(Outlet{peer, {}});
    if (!listed.empty()) {
      const Array<std::uint32_t> rows = listed.slice(peer.first, peer.count);
      outlet.peer.first = rows[0];
      outlet.rows =
          are_consecutive(rows) ? IndexArray() : device::on_device(device, IndexArray(rows));
    }
    bytes_sent_ += bytes_of(peer);
  }
  make_inboxes_and_rooms();
  list_messages();
  for (const std::size_t bytes : row_bytes_) {
    ghosts_.push_back(lands_in_place_ || !forward
                          ? inbox_[0]
                          : device::lasting_buffer(device, map.ghosts() * bytes));
  }
}

bool HaloExchange::is_shared(const Peer& peer) const {
  return !device_.is_gpu() && comm_.shares_memory_with(peer.rank) &&
         bytes_of(peer) >= least_shared_bytes;
}

void HaloExchange::make_inboxes_and_rooms() {
  struct Invitation {
    comm::SharedSegment::Handle segment;
    ByTurn<std::size_t> offsets;
  };
  const std::size_t size =
      inlets_.empty() ? 0 : (inlets_.back().first * total_row_bytes_) + bytes_of(inlets_.back());
  const std::size_t second = round_up<std::size_t>(size, 64);
  std::optional<comm::SharedSegment> segment;
  std::vector<comm::Message> to_writers;
  for (const Peer& peer : inlets_) {
    if (is_shared(peer)) {
      const auto handle = (segment ? *segment : segment.emplace(second + size)).handle();
      const std::size_t offset = peer.first * total_row_bytes_;
      to_writers.push_back(
          {peer.rank, Array<Invitation>(1, {handle, {offset, second + offset}}).buffer()});
    }
  }
  inbox_[0] = segment ? segment->bytes().slice(0, size) : device::lasting_buffer(device_, size);
  inbox_[1] = segment ? segment->bytes().slice(second, size) : inbox_[0];

  std::vector<comm::Message> from_readers;
  for (const Outlet& outlet : outlets_) {
    if (is_shared(outlet.peer)) {
      from_readers.push_back({outlet.peer.rank, Buffer::allocate(sizeof(Invitation))});
    }
  }
  const comm::Stamp stamp = comm_.enter_call(mix(signature_));
  comm_.exchange(to_writers, from_readers, stamp);
  auto received = from_readers.begin();
  for (Outlet& outlet : outlets_) {
    const std::size_t bytes = bytes_of(outlet.peer);
    if (is_shared(outlet.peer)) {
      const Invitation invitation = Array<Invitation>((received++)->bytes)[0];
      const Buffer theirs = comm::SharedSegment::map(invitation.segment);
      for (std::size_t turn = 0; turn < 2; ++turn) {
        outlet.room[turn] = theirs.slice(invitation.offsets[turn], bytes);
        std::fill_n(outlet.room[turn].data(), bytes, std::byte{0}); // takes the page faults now
      }
    } else if (row_bytes_.size() > 1 || !outlet.rows.empty()) {
      outlet.room.fill(device::lasting_buffer(device_, bytes));
    }
  }
  // A segment can be closed once its writers have answered.
  comm_.exchange(from_readers, to_writers, stamp);
}

void HaloExchange::list_messages() {
  for (const Outlet& outlet : outlets_) {
    sends_.push_back({outlet.peer.rank, is_shared(outlet.peer) ? Buffer() : outlet.room[0]});
  }
  const auto lacks = [](const std::vector<comm::Message>& messages, const Peer& peer) {
    return std::ranges::count(messages, peer.rank, &comm::Message::peer) == 0;
  };
  for (std::size_t turn = 0; turn < 2; ++turn) {
    for (const Peer& peer : inlets_) {
      const std::size_t bytes = is_shared(peer) ? 0 : bytes_of(peer);
      receives_[turn].push_back(
          {peer.rank, inbox_[turn].slice(peer.first * total_row_bytes_, bytes)});
      if (is_shared(peer) && lacks(sends_, peer)) {
        sends_.push_back({peer.rank, {}});
      }
    }
    for (const Outlet& outlet : outlets_) {
      if (is_shared(outlet.peer) && lacks(receives_[turn], outlet.peer)) {
        receives_[turn].push_back({outlet.peer.rank, {}});
      }
    }
  }
}

std::size_t HaloExchange::offset_in_message(const Peer& peer, std::size_t field) const {
  const auto before = std::span(row_bytes_).first(field);
  return peer.count * std::reduce(before.begin(), before.end());
}

Buffer HaloExchange::arrived(const Peer& peer, std::size_t field) const {
  return inbox_[turn_].slice((peer.first * total_row_bytes_) + offset_in_message(peer, field),
                             peer.count * row_bytes_[field]);
}

void HaloExchange::pack(std::span<const Buffer* const> fields) {
  stamp_ = comm_.enter_call(signature_);
  turn_ = 1 - turn_;
  for (std::size_t index = 0; index < outlets_.size(); ++index) {
    const auto& [peer, rows, room] = outlets_[index];
    if (room[turn_].size() == 0) {
      sends_[index].bytes = fields[0]->slice(peer.first * total_row_bytes_, bytes_of(peer));
      continue;
    }
    for (std::size_t field = 0; field < fields.size(); ++field) {
      const std::size_t bytes = row_bytes_[field];
      const Buffer to = room[turn_].slice(offset_in_message(peer, field), peer.count * bytes);
      if (rows.empty()) {
        device::copy(to, fields[field]->slice(peer.first * bytes, to.size()));
      } else {
        device::gather_rows(to, *fields[field], rows, bytes);
      }
    }
  }
}

void HaloExchange::start() {
  transfer_.start(sends_, receives_[turn_], stamp_);
  for (std::size_t index = 0; index < outlets_.size(); ++index) {
    if (outlets_[index].room[0].size() == 0) {
      sends_[index].bytes = {}; // the caller's field is not kept alive
    }
  }
}

void HaloExchange::unpack() {
  if (lands_in_place_) {
    ghosts_[0] = inbox_[turn_];
    return;
  }
  for (std::size_t field = 0; field < ghosts_.size(); ++field) {
    const std::size_t bytes = row_bytes_[field];
    for (const Peer& peer : inlets_) {
      const Buffer rows = arrived(peer, field);
      if (arrivals_.empty()) {
        device::copy(ghosts_[field].slice(peer.first * bytes, rows.size()), rows);
      } else {
        device::scatter_rows(ghosts_[field], rows, arrivals_.slice(peer.first, peer.count), bytes);
      }
    }
  }
}

void HaloExchange::fold_into(std::size_t field, const Buffer& owned, Fold fold, DType dtype) const {
  for (const Peer& peer : inlets_) {
    device::fold_rows(fold, dtype, owned, arrived(peer, field),
                      arrivals_.slice(peer.first, peer.count), row_bytes_[field] / size_of(dtype));
  }
}

} // namespace tiga::runtime
