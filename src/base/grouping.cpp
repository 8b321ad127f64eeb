#include "base/grouping.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "base/rows.hpp"

namespace tiga {

Buffer Grouping::arrange(const Buffer& rows, std::size_t row_bytes) const {
  Buffer sorted = Buffer::allocate(rows.size());
  scatter_rows(sorted.data(), rows.data(), IndexArray(places), row_bytes);
  return sorted;
}

Array<std::uint32_t> Grouping::order() const {
  const Array<std::uint32_t> elements(places.size());
  std::iota(elements.begin(), elements.end(), 0);
  return arrange(elements);
}

Grouping group_by(Array<std::uint32_t> keys, std::int64_t key_count) {
  if (keys.size() > std::numeric_limits<std::uint32_t>::max()) {
    reject("one rank cannot sort {} records at once; use more ranks", keys.size());
  }
  const std::int64_t grain = std::max(light_grain, divide_up(keys.size(), thread_count()));
  const std::int64_t stride = round_up(key_count + 16, 16); // keeps threads off each other's lines
  std::vector<std::uint32_t> cursors(divide_up(keys.size(), grain) * stride);
  const auto each_key = [&](auto step) {
    parallel_ranges(keys.size(), grain, [&](std::int64_t begin, std::int64_t end) {
      std::uint32_t* own = &cursors[begin / grain * stride];
      for (std::uint32_t& key : std::span(keys.data() + begin, end - begin)) {
        step(key, own[key]);
      }
    });
  };

  each_key([](std::uint32_t&, std::uint32_t& count) { ++count; });
  std::vector<std::int64_t> counts(key_count);
  std::uint32_t next = 0;
  for (std::int64_t key = 0; key < key_count; ++key) {
    for (auto cursor = key; cursor < std::ssize(cursors); cursor += stride) {
      counts[key] += cursors[cursor];
      next += std::exchange(cursors[cursor], next);
    }
  }
  each_key([](std::uint32_t& key, std::uint32_t& cursor) { key = cursor++; });
  return {std::move(keys), std::move(counts)};
}

} // namespace tiga
