#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "base/numbers.hpp"

namespace tiga {

/// Sorts stably by keys that are below `limit`, with at most `widest` of their bits in each pass.
/// `spare` has room for as many items.
template <class T, class Key>
void radix_sort(std::span<T> items, T* spare, std::uint64_t limit, int widest, Key key) {
  const auto bits = static_cast<int>(std::bit_width(std::max<std::uint64_t>(limit, 2) - 1));
  const int width = divide_up(bits, divide_up(bits, widest));
  const std::uint32_t mask = (1U << width) - 1;
  std::vector<std::size_t> next(mask + 1);
  std::span<T> from = items;
  for (int shift = 0; shift < bits; shift += width) {
    std::ranges::fill(next, 0);
    for (const T& item : from) {
      ++next[key(item) >> shift & mask];
    }
    std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
    for (const T& item : from) {
      spare[next[key(item) >> shift & mask]++] = item;
    }
    from = {std::exchange(spare, from.data()), items.size()};
  }
  if (from.data() != items.data()) {
    std::ranges::copy(from, items.begin());
  }
}

} // namespace tiga
