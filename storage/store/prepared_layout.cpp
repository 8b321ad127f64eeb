#include "storage/store/prepared_layout.hpp"

#include <bit>
#include <cstring>
#include <numeric>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/disk.hpp"
#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "base/radix_sort.hpp"

namespace tiga::storage {
namespace {

constexpr std::int64_t version = 1;
constexpr const char* degrees_file = "prepared/out_degrees.bin";
constexpr const char* order_file = "prepared/source_order.bin";
constexpr const char* chunks_file = "prepared/chunk_ptr.bin";
constexpr const char* packed_file = "prepared/sources.bin";

// A chunk has two bits for the length of each difference, and then those in 1 to 4 bytes each.
constexpr std::int64_t chunk_edges = 1 << 16;
constexpr std::int64_t longest_chunk = (chunk_edges / 4) + (4 * chunk_edges);
constexpr std::int64_t overhang = 16; // how far unpacking may read past a chunk

struct alignas(32) Group {
  std::array<std::uint8_t, 16> shuffle;
  std::uint8_t bytes;
};

/// How to spread four differences over 32-bit lanes, for each byte of lengths.
constexpr std::array<Group, 256> groups = [] {
  std::array<Group, 256> all{};
  for (std::size_t lengths = 0; lengths < all.size(); ++lengths) {
    Group& group = all[lengths];
    for (std::size_t place = 0; place < 16; ++place) {
      group.shuffle[place] = place % 4 <= (lengths >> (place / 4 * 2) & 3) ? group.bytes++ : 0xff;
    }
  }
  return all;
}();

/// Differences wrap around, so a chunk needs no knowledge of where its rows start.
std::int64_t pack(const Array<std::uint32_t>& numbers, std::uint8_t* chunk) {
  std::uint8_t* to = std::fill_n(chunk, divide_up(numbers.size(), 4), 0);
  std::uint32_t last = 0;
  for (std::int64_t index = 0; index < numbers.size(); ++index) {
    const std::uint32_t difference = numbers[index] - std::exchange(last, numbers[index]);
    const int more_bytes = (std::bit_width(difference | 1) - 1) / 8;
    chunk[index / 4] |= more_bytes << (index % 4 * 2);
    std::memcpy(to, &difference, sizeof difference);
    to += more_bytes + 1;
  }
  return to - chunk;
}

struct Unpacker {
  const std::uint8_t* lengths;
  const std::uint8_t* from;
  const std::uint8_t* end;
  std::span<std::uint32_t> numbers;
  std::size_t done = 0;
  std::uint32_t last = 0;
  std::uint32_t largest = 0;

#ifdef __x86_64__
  // NOLINTBEGIN(portability-simd-intrinsics): one_by_one() is the portable way.
  __attribute__((target("sse4.1"))) void in_fours() {
    const auto load = [](const void* bytes) {
      return _mm_loadu_si128(static_cast<const __m128i*>(bytes));
    };
    __m128i before = _mm_setzero_si128(); // the last number, in every lane
    __m128i most = before;
    Unpacker at = *this; // which no store can alias
    for (; at.done + 4 <= at.numbers.size() && at.from < at.end; at.done += 4) {
      const Group& group = groups[at.lengths[at.done / 4]];
      __m128i four = _mm_shuffle_epi8(load(at.from), load(group.shuffle.data()));
      at.from += group.bytes;
      four = _mm_add_epi32(four, _mm_slli_si128(four, 4));
      four = _mm_add_epi32(four, _mm_slli_si128(four, 8));
      const __m128i sums = _mm_add_epi32(four, before);
      before = _mm_add_epi32(before, _mm_shuffle_epi32(four, 0xff));
      most = _mm_max_epu32(most, sums);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(&at.numbers[at.done]), sums);
    }
    *this = at;
    last = _mm_cvtsi128_si32(before);
    most = _mm_max_epu32(most, _mm_srli_si128(most, 8));
    largest = _mm_cvtsi128_si32(_mm_max_epu32(most, _mm_srli_si128(most, 4)));
  }
  // NOLINTEND(portability-simd-intrinsics)
#else
  void in_fours() {}
#endif

  void one_by_one() {
    for (; done < numbers.size() && from < end; ++done) {
      const std::size_t bytes = (lengths[done / 4] >> (done % 4 * 2) & 3) + 1;
      std::uint32_t difference = 0;
      std::memcpy(&difference, std::exchange(from, from + bytes), bytes);
      numbers[done] = last += difference;
      largest = std::max(largest, last);
    }
  }
};

/// Whether the chunk had just those numbers, and all are below `limit`.
bool unpack(std::span<const std::uint8_t> chunk, std::span<std::uint32_t> numbers,
            std::size_t limit) {
  const std::size_t length_bytes = std::min(divide_up(numbers.size(), 4), chunk.size());
  Unpacker unpacker{chunk.data(), chunk.data() + length_bytes, chunk.data() + chunk.size(),
                    numbers};
  unpacker.in_fours();
  unpacker.one_by_one();
  return unpacker.done == numbers.size() && unpacker.from == unpacker.end &&
         unpacker.largest < limit;
}

struct PackedSources {
  std::string store;
  std::int64_t edges;
  std::size_t sources;
  Buffer chunk_starts;
  Buffer packed;
  std::int64_t chunks_at_once;

  [[noreturn]] void refuse() const {
    reject("{} is damaged in its folder prepared, which can be deleted", store);
  }

  void operator()(std::int64_t first, std::span<std::uint32_t> to) const {
    const std::int64_t end = first + std::ssize(to);
    const std::int64_t first_chunk = first / chunk_edges;
    const std::int64_t chunks = divide_up(end, chunk_edges) - first_chunk;
    const auto starts = read_array<std::int64_t>(chunk_starts, first_chunk, chunks + 1);
    const auto is_wrong = [](std::int64_t start, std::int64_t next) {
      return start < 0 || next < start || next - start > longest_chunk;
    };
    if (std::ranges::adjacent_find(starts, is_wrong) != starts.end() ||
        std::cmp_greater(starts.back(), packed.size())) {
      refuse();
    }
    const Array<std::uint8_t> room((std::min(chunks, chunks_at_once) * longest_chunk) + overhang);
    std::int64_t room_start = 0;
    for (std::int64_t chunk = 0; chunk < chunks; ++chunk) {
      if (chunk % chunks_at_once == 0) {
        room_start = starts[chunk];
        const std::size_t bytes = starts[std::min(chunk + chunks_at_once, chunks)] - room_start;
        read_bytes({room.buffer().data(), bytes}, packed.slice(room_start, bytes));
      }
      const std::int64_t begin = (first_chunk + chunk) * chunk_edges;
      const std::int64_t stop = std::min(begin + chunk_edges, edges);
      const Array<std::uint32_t> cut(begin < first || stop > end ? stop - begin : 0);
      const std::span numbers =
          cut.empty() ? to.subspan(begin - first, stop - begin) : std::span<std::uint32_t>(cut);
      if (!unpack(room.slice(starts[chunk] - room_start, starts[chunk + 1] - starts[chunk]),
                  numbers, sources)) {
        refuse();
      }
      if (const std::int64_t from = std::max(begin, first); !cut.empty()) {
        std::copy(&cut[from - begin], cut.begin() + (std::min(stop, end) - begin),
                  &to[from - first]);
      }
    }
  }
};

Array<std::int64_t> count_edges(const graph::StoredRows& rows, const Progress& progress) {
  const Array<std::int64_t> degrees(rows.all_sources, 0);
  for_each_window(
      rows.sources, sizeof(std::uint32_t), [&](std::int64_t first, const Buffer& window) {
        const Array<std::uint32_t> sources(window);
        for (std::int64_t edge = 0; edge < sources.size(); ++edge) {
          __builtin_prefetch(&degrees[sources[std::min(edge + 32, sources.size() - 1)]]);
          ++degrees[sources[edge]];
        }
        if (progress) {
          progress("counting", first, rows.edges);
        }
      });
  return degrees;
}

/// The place of each source that has edges. Those whose degrees have as many bits keep their order,
/// and with it whatever locality the graph has.
Array<std::uint32_t> add_order(Draft& draft, Array<std::int64_t> degrees) {
  const auto group_of = [](std::uint64_t degree) { return std::countl_zero(degree); };
  std::array<std::uint32_t, 66> next{};
  for (const std::int64_t degree : degrees) {
    ++next.at(group_of(degree) + 1);
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  const std::uint32_t used = next.at(group_of(0));
  const Array<std::uint32_t> places(degrees.size());
  std::ranges::transform(degrees, places.begin(),
                         [&](std::int64_t degree) { return next.at(group_of(degree))++; });
  draft.add_copy(degrees_file, std::exchange(degrees, {}).buffer());
  const Array<std::uint32_t> order(places.size());
  for (std::int64_t source = 0; source < places.size(); ++source) {
    order[places[source]] = static_cast<std::uint32_t>(source);
  }
  draft.add_copy(order_file, order.slice(0, used).buffer());
  return places;
}

/// Tells where rows start, among edges that are asked for in order.
class RowCursor {
public:
  explicit RowCursor(const graph::StoredRows& rows) : rows_(rows) {}

  /// The distinct starts from `begin`, which comes first, to `end`, which comes last.
  std::vector<std::int64_t> cuts(std::int64_t begin, std::int64_t end) {
    std::vector<std::int64_t> cuts{begin};
    for (; start() < end; ++row_) {
      if (start() > cuts.back()) {
        cuts.push_back(start());
      }
    }
    cuts.push_back(end);
    return cuts;
  }

private:
  std::int64_t start() {
    if (row_ - first_ >= starts_.size()) {
      starts_ =
          rows_.read_starts(first_ = row_, std::min<std::int64_t>(rows_.rows - row_, 1 << 15));
    }
    return starts_[row_ - first_];
  }

  const graph::StoredRows& rows_;
  std::int64_t row_ = 0;
  std::int64_t first_ = 0;
  Array<std::int64_t> starts_;
};

Array<std::uint8_t> packed_chunk(const graph::StoredRows& rows, const Array<std::uint32_t>& places,
                                 const std::vector<std::int64_t>& cuts) {
  const auto numbers = read_array<std::uint32_t>(rows.sources, cuts[0], cuts.back() - cuts[0]);
  std::ranges::transform(numbers, numbers.begin(),
                         [&](std::uint32_t source) { return places[source]; });
  const Array<std::uint32_t> spare(numbers.size());
  for (std::size_t row = 0; row + 1 < cuts.size(); ++row) {
    const std::span sources(numbers.data() + (cuts[row] - cuts[0]), cuts[row + 1] - cuts[row]);
    if (sources.size() < 64 || std::ranges::is_sorted(sources)) {
      std::ranges::sort(sources);
    } else {
      radix_sort(sources, spare.data(), places.size(), 8, std::identity());
    }
  }
  const Array<std::uint8_t> chunk(longest_chunk);
  return chunk.slice(0, pack(numbers, chunk.data()));
}

} // namespace

bool is_of_prepared_layout(const std::string& file) {
  return file.starts_with("prepared/");
}

std::optional<PreparedLayout> prepared_layout(const Store& store) {
  const Manifest& manifest = store.manifest;
  const auto has = [&](const char* file) { return store.files.contains(file); };
  if (manifest.prepared_version != version ||
      !std::ranges::all_of(std::array{degrees_file, order_file, chunks_file, packed_file}, has)) {
    return std::nullopt;
  }
  const Buffer& degrees = store.files.at(degrees_file);
  const Buffer& order = store.files.at(order_file);
  const PackedSources packed{
      store.name,
      manifest.edges,
      order.size() / sizeof(std::uint32_t),
      store.files.at(chunks_file),
      store.files.at(packed_file),
      std::clamp<std::int64_t>(static_cast<std::int64_t>(window_bytes()) / 2 / longest_chunk, 1,
                               7)};
  if (degrees.size() != manifest.sources * sizeof(std::int64_t) ||
      packed.chunk_starts.size() !=
          (divide_up(manifest.edges, chunk_edges) + 1) * sizeof(std::int64_t)) {
    packed.refuse();
  }
  return PreparedLayout{degrees, order, generated<std::uint32_t>(manifest.edges, packed)};
}

void add_prepared_layout(Draft& draft, const Progress& progress) {
  Manifest& manifest = draft.store.manifest;
  if (!leaves_room(Tier::ram, 12 * manifest.sources)) {
    return;
  }
  const graph::StoredRows rows = draft.store.rows(0, manifest.destinations);
  const Array<std::uint32_t> places = add_order(draft, count_edges(rows, progress));
  const std::int64_t chunks = divide_up(rows.edges, chunk_edges);
  const Buffer file = draft.add(packed_file, chunks * longest_chunk);
  const auto at_once =
      std::max<std::int64_t>(static_cast<std::int64_t>(window_bytes()) / longest_chunk, 1);
  std::vector<std::int64_t> starts{0};
  RowCursor cursor(rows);
  for (std::int64_t first = 0; first < chunks; first += at_once) {
    std::vector<std::vector<std::int64_t>> cuts;
    for (std::int64_t chunk = first; chunk < std::min(first + at_once, chunks); ++chunk) {
      cuts.push_back(
          cursor.cuts(chunk * chunk_edges, std::min((chunk + 1) * chunk_edges, rows.edges)));
    }
    std::vector<Array<std::uint8_t>> packed(cuts.size());
    parallel_for(std::ssize(cuts), [&](std::int64_t chunk, int) {
      packed[chunk] = packed_chunk(rows, places, cuts[chunk]);
    });
    for (const Array<std::uint8_t>& chunk : packed) {
      write_array(file, starts.back(), chunk);
      starts.push_back(starts.back() + chunk.size());
    }
    if (progress) {
      progress("compressing", first, chunks);
    }
  }
  draft.store.files[packed_file] = file.slice(0, starts.back());
  draft.add_copy(chunks_file, Array<std::int64_t>::copy_of(starts).buffer());
  manifest.prepared_version = version;
}

} // namespace tiga::storage
