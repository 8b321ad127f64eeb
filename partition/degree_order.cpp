#include "partition/degree_order.hpp"

#include <bit>
#include <numeric>

#include "base/grouping.hpp"
#include "base/parallel.hpp"

namespace tiga::partition {
namespace {

// Degrees are compared by their leading bits, which is as good for locality and needs few keys.
constexpr int kept_bits = 5;
constexpr std::uint32_t key_count = 64 << kept_bits;

std::uint32_t falling_key(std::int64_t degree) {
  const auto bits = static_cast<std::uint64_t>(degree);
  const int dropped = std::max(0, static_cast<int>(std::bit_width(bits)) - kept_bits - 1);
  return key_count - 1 - ((dropped << kept_bits) + (bits >> dropped));
}

template <class Degree> Grouping sort_by_degree(std::int64_t count, Degree degree_of) {
  Array<std::uint32_t> keys(count);
  parallel_ranges(count, light_grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index) {
      keys[index] = falling_key(degree_of(index));
    }
  });
  return group_by(std::move(keys), key_count);
}

/// The least power of two that no more than a sixth of all ranks' ghosts reach as their degree.
std::int64_t early_degree(comm::Communicator& comm, const Array<std::int64_t>& ghost_degrees) {
  const Array<std::int64_t> by_width(64, 0);
  for (const std::int64_t degree : ghost_degrees) {
    ++by_width[std::bit_width(static_cast<std::uint64_t>(degree))];
  }
  comm::sum_in_place(comm, by_width);
  const std::int64_t all = std::reduce(by_width.begin(), by_width.end());
  int width = 0;
  for (std::int64_t wider = all - by_width[0]; 6 * wider > all;) {
    wider -= by_width[++width];
  }
  return std::int64_t{1} << width;
}

/// One side of a map, with only the `rows` that are kept, each less `offset`.
Array<std::uint32_t> keep_rows(std::vector<HaloMap::Peer>& peers, const Array<std::uint32_t>& rows,
                               FunctionRef<bool(std::uint32_t)> is_kept, std::uint32_t offset) {
  std::vector<std::uint32_t> kept;
  for (HaloMap::Peer& peer : peers) {
    const auto first = std::ssize(kept);
    for (const std::uint32_t row : rows.slice(peer.first, peer.count)) {
      if (is_kept(row)) {
        kept.push_back(row - offset);
      }
    }
    peer = {peer.rank, first, std::ssize(kept) - first};
  }
  std::erase_if(peers, [](const HaloMap::Peer& peer) { return peer.count == 0; });
  return Array<std::uint32_t>::copy_of(kept);
}

Array<std::uint32_t> unless_in_place(const Array<std::uint32_t>& places) {
  return std::ranges::is_sorted(places) ? Array<std::uint32_t>() : places;
}

} // namespace

NodeOrder order_by_degree(comm::Communicator& comm, const HaloMap& halo,
                          const Array<std::int64_t>& owned_degrees,
                          const Array<std::int64_t>& ghost_degrees) {
  const std::int64_t owned = owned_degrees.size();
  const Grouping rows = sort_by_degree(owned, [&](std::int64_t row) { return owned_degrees[row]; });
  const Grouping ghosts = sort_by_degree(ghost_degrees.size(),
                                         [&](std::int64_t ghost) { return ghost_degrees[ghost]; });

  NodeOrder order{{rows.order(), Array<std::uint32_t>(owned + ghost_degrees.size())}, halo, true};
  std::ranges::transform(ghosts.places,
                         std::ranges::copy(rows.places, order.renumbering.new_sources.begin()).out,
                         [owned](std::uint32_t place) { return place + owned; });

  // Each message follows the new order too, so that packing and unpacking both walk forward.
  order.halo.send_rows = Array<std::uint32_t>(halo.send_rows.size());
  for (const HaloMap::Peer& peer : halo.sends) {
    const std::uint32_t* old_rows = halo.send_rows.data() + peer.first;
    const Grouping message =
        sort_by_degree(peer.count, [&](std::int64_t row) { return owned_degrees[old_rows[row]]; });
    for (std::int64_t row = 0; row < peer.count; ++row) {
      order.halo.send_rows[peer.first + message.places[row]] = rows.places[old_rows[row]];
    }
  }
  const Array<std::uint32_t> places(ghost_degrees.size());
  for (const HaloMap::Peer& peer : halo.receives) {
    const Grouping message = sort_by_degree(
        peer.count, [&](std::int64_t ghost) { return ghost_degrees[peer.first + ghost]; });
    for (std::int64_t ghost = 0; ghost < peer.count; ++ghost) {
      places[peer.first + message.places[ghost]] = ghosts.places[peer.first + ghost];
    }
  }
  order.halo.ghost_places = unless_in_place(places);

  const auto is_early = [least = early_degree(comm, ghost_degrees)](std::int64_t degree) {
    return degree >= least;
  };
  const auto early_rows = std::ranges::count_if(owned_degrees, is_early);
  const auto early_ghosts = std::ranges::count_if(ghost_degrees, is_early);
  for (const bool early : {true, false}) {
    HaloMap& stage = (early ? order.early : order.late) = halo;
    stage.send_rows = keep_rows(
        stage.sends, order.halo.send_rows, [&](auto row) { return (row < early_rows) == early; },
        0);
    stage.ghost_places = unless_in_place(keep_rows(
        stage.receives, places, [&](auto place) { return (place < early_ghosts) == early; },
        early ? 0 : early_ghosts));
  }
  return order;
}

} // namespace tiga::partition
