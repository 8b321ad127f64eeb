#include "graph/wavefront.hpp"

#include <atomic>

#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "graph/patterns.hpp"

namespace tiga::graph {
namespace {

/// What a block reads is noted by pages of sources.
constexpr int page_bits = 8;

/// No cache holds a wavefront through blocks that read so many others.
constexpr std::size_t most_neighbours = 256;

/// Of the bytes that plain steps fetch.
constexpr double most_fetched_share = 0.8;

void keep_distinct(std::vector<std::int64_t>& numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
}

void mark_pages(const Csr& csr, std::int64_t first_row, std::int64_t end_row,
                std::uint8_t* is_read) {
  if (!csr.patterns) {
    for (const std::uint32_t source : std::span(csr.sources.data() + csr.row_starts[first_row],
                                                csr.sources.data() + csr.row_starts[end_row])) {
      is_read[source >> page_bits] = 1;
    }
    return;
  }
  for_each_run(csr, first_row, end_row, [&](std::int64_t row, std::int64_t count) {
    for (const std::int32_t offset : pattern_of(csr, row)) {
      const std::int64_t first = csr.patterns->rows[row].base + offset;
      std::fill(is_read + (first >> page_bits), is_read + ((first + count - 1) >> page_bits) + 1,
                1);
    }
  });
}

} // namespace

BlockGraph::BlockGraph(const Csr& csr, const Layout& layout,
                       std::span<const std::uint32_t> sent_rows, Bytes bytes)
    : blocks_(layout.blocks) {
  for (const std::vector<Visit>* visits : {&layout.interior, &layout.boundary}) {
    for (const Visit& visit : *visits) {
      Block& block = blocks_[visit.block];
      block.first_row = visit.first_row;
      block.end_row = visit.end_row;
      block.bytes =
          ((csr.row_starts[visit.end_row] - csr.row_starts[visit.first_row]) * bytes.of_edge) +
          ((visit.end_row - visit.first_row) * bytes.of_row);
      block.waits = visits == &layout.boundary;
      block.interior = block.waits ? block.interior : &visit;
    }
  }
  for (const std::int64_t row : sent_rows) {
    std::ranges::upper_bound(blocks_, row, {}, &Block::end_row)->waits = true;
  }
  find_neighbours(csr);
}

void BlockGraph::find_neighbours(const Csr& csr) {
  std::vector<std::vector<std::int64_t>> reads(blocks_.size());
  std::atomic<bool> is_scattered = false;
  parallel_for(std::ssize(blocks_), [&](std::int64_t reader, int) {
    if (is_scattered) {
      return;
    }
    std::vector<std::uint8_t> pages(((csr.owned_sources + csr.ghost_sources) >> page_bits) + 1);
    std::uint8_t* is_read = pages.data();
    mark_pages(csr, blocks_[reader].first_row, blocks_[reader].end_row, is_read);
    for (std::int64_t other = 0; const Block& block : blocks_) {
      const std::uint8_t* end = is_read + divide_up<std::int64_t>(block.end_row, 1 << page_bits);
      if (other == reader ||
          std::find<const std::uint8_t*>(is_read + (block.first_row >> page_bits), end, 1) != end) {
        reads[reader].push_back(other);
      }
      ++other;
    }
    if (reads[reader].size() > most_neighbours) {
      is_scattered = true;
    }
  });
  for (std::int64_t reader = 0; reader < std::ssize(blocks_); ++reader) {
    blocks_[reader].waits = blocks_[reader].waits || is_scattered;
    for (const std::int64_t other : reads[reader]) {
      blocks_[reader].neighbours.push_back(other);
      blocks_[other].neighbours.push_back(reader);
    }
  }
  for (Block& block : blocks_) {
    keep_distinct(block.neighbours);
  }
}

Wavefront BlockGraph::wavefront(int steps, int threads) const {
  // A round has about `steps` turns for each block that it starts.
  const int started_each_round = divide_up(2 * threads, steps);
  Wavefront order{{}, std::vector<Round>(steps)};
  std::vector<int> taken(blocks_.size());
  std::vector<std::int64_t> woken;
  for (auto fresh = blocks_.begin(); fresh != blocks_.end() || !woken.empty();) {
    Round round;
    for (; fresh != blocks_.end() && std::ssize(round) < started_each_round; ++fresh) {
      if (!fresh->waits) {
        round.push_back({fresh->interior, 0});
      }
    }
    keep_distinct(woken);
    for (const std::int64_t index : std::exchange(woken, {})) {
      const int step = taken[index];
      const auto is_behind = [&](std::int64_t other) { return taken[other] < step; };
      if (step > 0 && step < steps && std::ranges::none_of(blocks_[index].neighbours, is_behind)) {
        round.push_back({blocks_[index].interior, step});
      }
    }
    for (const Turn& turn : round) {
      ++taken[turn.visit->block];
      std::ranges::copy(blocks_[turn.visit->block].neighbours, std::back_inserter(woken));
    }
    std::ranges::stable_sort(round, {}, &Turn::step);
    order.ahead.push_back(std::move(round));
  }
  for (std::size_t index = 0; index < blocks_.size(); ++index) {
    for (int step = taken[index]; step < steps && blocks_[index].interior != nullptr; ++step) {
      order.rest[step].push_back({blocks_[index].interior, step});
    }
  }
  return order;
}

/// In a cache that drops what it fetched first. Only turns that run ahead can find a block there.
std::int64_t BlockGraph::fetched_bytes(const Wavefront& order, std::int64_t cache_bytes) const {
  std::int64_t fetched = 0;
  std::int64_t saved = 0;
  std::vector<std::int64_t> fetched_before(blocks_.size());
  for (const Round& round : order.ahead) {
    for (const auto& [visit, step] : round) {
      if (step > 0 && fetched - fetched_before[visit->block] <= cache_bytes) {
        saved += blocks_[visit->block].bytes;
      } else {
        fetched_before[visit->block] = fetched;
        fetched += blocks_[visit->block].bytes;
      }
    }
  }
  std::int64_t plain = 0;
  for (const Block& block : blocks_) {
    plain += block.bytes * std::ssize(order.rest);
  }
  return plain - saved;
}

int BlockGraph::best_steps(std::int64_t cache_bytes, int threads) const {
  const auto each_step = [&](int steps) {
    return static_cast<double>(fetched_bytes(wavefront(steps, threads), cache_bytes)) / steps;
  };
  int best = 1;
  double least = most_fetched_share * each_step(1);
  for (const int steps : {2, 3, 4, 6, 8}) {
    if (const double bytes = each_step(steps); bytes < least) {
      best = steps;
      least = bytes;
    }
  }
  return best;
}

} // namespace tiga::graph
