#include "partition/degree_order.hpp"

#include <bit>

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

} // namespace

NodeOrder order_by_degree(const HaloMap& halo, const Array<std::int64_t>& owned_degrees,
                          const Array<std::int64_t>& ghost_degrees) {
  const std::int64_t owned = owned_degrees.size();
  const Grouping rows = sort_by_degree(owned, [&](std::int64_t row) { return owned_degrees[row]; });
  const Grouping ghosts = sort_by_degree(ghost_degrees.size(),
                                         [&](std::int64_t ghost) { return ghost_degrees[ghost]; });

  NodeOrder order{{rows.order(), Array<std::uint32_t>(owned + ghost_degrees.size())}, halo};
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
  order.halo.ghost_places = std::ranges::is_sorted(places) ? Array<std::uint32_t>() : places;
  return order;
}

} // namespace tiga::partition
