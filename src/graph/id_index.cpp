#include "graph/id_index.hpp"

#include <atomic>
#include <bit>
#include <random>

#include "base/budget.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/parallel.hpp"

namespace tiga::graph {
namespace {

constexpr std::int64_t piece_size = 1 << 16;

std::vector<IndexArray> cut_into_pieces(const std::vector<IndexArray>& columns) {
  std::vector<IndexArray> pieces;
  for (const IndexArray& column : columns) {
    for (std::int64_t first = 0; first < column.size(); first += piece_size) {
      pieces.push_back(column.slice(first, std::min(piece_size, column.size() - first)));
    }
  }
  return pieces;
}

} // namespace

void check_local_vertices(std::int64_t count) {
  if (count > max_local_vertices) {
    reject("a rank would have {} vertices, but its limit is {}; use more ranks", count,
           max_local_vertices);
  }
}

IdIndex::IdIndex(const std::vector<IndexArray>& columns) {
  const std::vector<IndexArray> pieces = cut_into_pieces(columns);
  if (pieces.empty()) {
    return;
  }
  std::vector<std::uint64_t> lows(pieces.size());
  std::vector<std::uint64_t> highs(pieces.size());
  parallel_for(std::ssize(pieces), [&](std::int64_t piece, int) {
    pieces[piece].visit([&](auto ids) {
      auto low = ids[0];
      auto high = ids[0];
      for (const auto id : ids) {
        low = std::min(low, id);
        high = std::max(high, id);
      }
      lows[piece] = low;
      highs[piece] = high;
    });
  });
  smallest_ = std::ranges::min(lows);
  const std::uint64_t largest = std::ranges::max(highs);
  // The bitmap takes a byte for four possible ids, so here it is at most a byte an occurrence.
  if ((largest - smallest_) / 4 <= pieces.size() * piece_size) {
    build_bitmap(pieces, largest);
  } else {
    build_table(pieces);
  }
  check_local_vertices(ids_.size());
}

void IdIndex::build_bitmap(const std::vector<IndexArray>& pieces, std::uint64_t largest) {
  bitmap_ = Array<Word>(static_cast<std::int64_t>((largest - smallest_) / 64) + 1, Word());
  parallel_for(std::ssize(pieces), [&](std::int64_t piece, int) {
    pieces[piece].visit([words = bitmap_.data(), smallest = smallest_](auto ids) {
      for (const std::uint64_t id : ids) {
        const std::atomic_ref bits(words[(id - smallest) / 64].bits);
        const std::uint64_t bit = std::uint64_t{1} << ((id - smallest) % 64);
        if ((bits.load(std::memory_order_relaxed) & bit) == 0) {
          bits.fetch_or(bit, std::memory_order_relaxed);
        }
      }
    });
  });
  std::uint64_t count = 0;
  for (Word& word : bitmap_) {
    word.ids_before = count;
    count += std::popcount(word.bits);
  }
  ids_ = Array<std::uint64_t>(static_cast<std::int64_t>(count));
  parallel_ranges(bitmap_.size(), light_grain / 16, [&](std::int64_t begin, std::int64_t end) {
    std::uint64_t* next = ids_.data() + bitmap_[begin].ids_before;
    for (std::int64_t word = begin; word < end; ++word) {
      for (std::uint64_t bits = bitmap_[word].bits; bits != 0; bits &= bits - 1) {
        *next++ = smallest_ + (word * 64) + std::countr_zero(bits);
      }
    }
  });
}

template <class Ids, class Use> void IdIndex::probe_each(const Ids& ids, Use use) const {
  constexpr std::size_t lookahead = 16;
  Slot* slots = table_.data();
  const std::uint64_t mask = table_.size() - 1;
  const auto home = [seed = table_seed_, mask](std::uint64_t id) { return mix(id + seed) & mask; };
  for (std::size_t index = 0; index < ids.size(); ++index) {
    __builtin_prefetch(&slots[home(ids[std::min(index + lookahead, ids.size() - 1)])]);
    std::uint64_t slot = home(ids[index]);
    while (slots[slot].id != ids[index] && slots[slot].position != Slot::vacant) {
      slot = (slot + 1) & mask;
    }
    use(index, slots[slot]);
  }
}

void IdIndex::resize_table(std::int64_t slots) {
  table_ = Array<Slot>(slots, Slot());
}

void IdIndex::build_table(const std::vector<IndexArray>& pieces) {
  // A seed that no file can know keeps chosen ids from colliding. It affects no result.
  table_seed_ = std::random_device()();
  resize_table(16);
  std::vector<std::uint64_t> distinct;
  const auto insert = [&](const std::vector<std::uint64_t>& ids, auto on_new) {
    probe_each(ids, [&](std::size_t index, Slot& slot) {
      if (slot.position == Slot::vacant) {
        slot = {ids[index], 0};
        on_new(slot.id);
      }
    });
  };
  // Most ids are known already. Threads weed those out, and one thread inserts the rest.
  std::vector<std::vector<std::uint64_t>> unknown(std::size_t{4} * thread_count());
  for (std::size_t first = 0; first < pieces.size(); first += unknown.size()) {
    const auto count = static_cast<std::int64_t>(std::min(unknown.size(), pieces.size() - first));
    parallel_for(count, [&](std::int64_t piece, int) {
      std::vector<std::uint64_t> found = std::move(unknown[piece]);
      pieces[first + piece].visit([&](auto ids) {
        probe_each(ids, [&](std::size_t index, const Slot& slot) {
          if (slot.position == Slot::vacant) {
            found.push_back(ids[index]);
          }
        });
      });
      unknown[piece] = std::move(found);
    });
    for (std::vector<std::uint64_t>& ids : unknown) {
      const std::size_t needed = 2 * (distinct.size() + ids.size());
      if (std::cmp_greater(needed, table_.size())) {
        resize_table(static_cast<std::int64_t>(std::bit_ceil(needed)));
        insert(distinct, [](std::uint64_t) {});
      }
      insert(ids, [&](std::uint64_t id) { distinct.push_back(id); });
      ids.clear();
    }
  }
  std::ranges::sort(distinct);
  probe_each(distinct, [](std::size_t index, Slot& slot) {
    slot.position = static_cast<std::int64_t>(index);
  });
  ids_ = Array<std::uint64_t>::copy_of(distinct);
}

void IdIndex::find_all(const IndexArray& ids, std::uint32_t* positions) const {
  ids.visit([this, positions, words = bitmap_.data(), smallest = smallest_](auto numbers) {
    if (words == nullptr) {
      probe_each(numbers, [positions](std::size_t index, const Slot& slot) {
        positions[index] = static_cast<std::uint32_t>(slot.position);
      });
      return;
    }
    for (std::size_t index = 0; index < numbers.size(); ++index) {
      const std::uint64_t offset = numbers[index] - smallest;
      const Word& word = words[offset / 64];
      const std::uint64_t below = (std::uint64_t{1} << (offset % 64)) - 1;
      positions[index] = word.ids_before + std::popcount(word.bits & below);
    }
  });
}

Array<std::uint64_t> distinct_ids(const std::vector<IndexArray>& columns) {
  if (columns.empty() || !columns[0].buffer().device().is_disk()) {
    return IdIndex(columns).ids();
  }
  Array<std::uint64_t> known;
  const auto require_room = [&] {
    require_budget(2 * known.buffer().size(), fmt::format("sorting {} ids", known.size()));
  };
  for (auto next = columns.begin(); next != columns.end();) {
    constexpr std::size_t most_bytes_per_id = 128; // of an index and its ids
    const std::size_t room =
        room_in(Tier::ram) - std::min(room_in(Tier::ram), 2 * known.buffer().size());
    std::vector<IndexArray> some;
    for (std::size_t ids = 0; next != columns.end() && ids <= room / most_bytes_per_id;
         ids += next++->size()) {
      some.emplace_back(next->buffer().to({}), next->width());
    }
    const Array<std::uint64_t> more = IdIndex(std::exchange(some, {})).ids();
    const Array<std::uint64_t> both(known.size() + more.size());
    known = both.slice(0, std::ranges::set_union(known, more, both.begin()).out - both.begin());
    if (known.size() > 1 << 22) { // a smaller graph goes on, to be told all that it needs
      require_room();
    }
  }
  require_room();
  check_local_vertices(known.size());
  return known;
}

} // namespace tiga::graph
