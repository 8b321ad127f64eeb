#include "graph/patterns.hpp"

#include <set>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/parallel.hpp"

namespace tiga::graph {
namespace {

constexpr std::int64_t most_entries = std::numeric_limits<std::int32_t>::max();

/// From `source` on, the row that is `distance` further begins or ends reading it at `place`.
struct Change {
  std::int32_t source;
  bool begins;
  std::int32_t distance;
  std::int32_t place;
};

std::vector<Change> changes_of(const Csr& csr) {
  std::vector<Change> changes;
  for_each_run(csr, 0, csr.rows(), [&](std::int64_t row, std::int64_t count) {
    const auto [base, first] = csr.patterns->rows[row];
    for (std::int32_t place = 0; first != 0 && place < csr.degree(row); ++place) {
      const std::int32_t source = base + csr.patterns->offsets[first + place];
      const auto distance = static_cast<std::int32_t>(row - source);
      changes.push_back({source, true, distance, place});
      changes.push_back({static_cast<std::int32_t>(source + count), false, distance, place});
    }
  });
  std::ranges::sort(changes, {},
                    [](const Change& change) { return std::pair(change.source, change.begins); });
  return changes;
}

/// For each source, the range of the rows that read it as part of theirs.
std::vector<std::pair<std::int32_t, std::int32_t>> range_readers(const Csr& csr) {
  const Patterns& patterns = *csr.patterns;
  std::vector<std::pair<std::int32_t, std::int32_t>> readers(patterns.ranges > 0 ? csr.owned_sources
                                                                                 : 0);
  for (std::int64_t row = 0, done = 0; row < csr.rows(); ++row) {
    if (const auto [base, first] = patterns.rows[row]; first == 0) {
      for (done = std::max<std::int64_t>(done, base); done < base + csr.degree(row); ++done) {
        readers[done].first = static_cast<std::int32_t>(row);
      }
    }
  }
  for (std::int64_t row = csr.rows() - 1, done = csr.owned_sources; row >= 0; --row) {
    if (const auto [base, first] = patterns.rows[row]; first == 0) {
      for (done = std::min(done, base + csr.degree(row)); done > base; --done) {
        readers[done - 1].second = static_cast<std::int32_t>(row + 1);
      }
    }
  }
  return readers;
}

} // namespace

PatternWriter::PatternWriter(std::int64_t rows) : starts_(rows + 1, 0), rows_(rows) {}

void PatternWriter::add_row(std::int64_t base, std::uint32_t first, std::int64_t degree) {
  rows_[written_] = {static_cast<std::int32_t>(base), first};
  starts_[written_ + 1] = starts_[written_] + degree;
  ++written_;
}

void PatternWriter::add_range(std::int64_t begin, std::int64_t end) {
  add_row(begin, 0, end - begin);
  longest_range_ = std::max(longest_range_, end - begin);
  ++ranges_;
}

void PatternWriter::add_run(std::int64_t count, std::int64_t base,
                            const std::vector<std::int32_t>& offsets,
                            const std::vector<std::int32_t>& places) {
  if (last_ == firsts_.end() || last_->first.first != offsets || last_->first.second != places) {
    const auto [entry, is_new] = firsts_.try_emplace({offsets, places}, entries_ + 1);
    if (entries_ += is_new ? std::ssize(offsets) : 0; entries_ > most_entries) {
      reject("the rows' patterns have more than {} offsets", most_entries);
    }
    last_ = entry;
  }
  for (std::int64_t row = 0; row < count; ++row) {
    add_row(base + row, last_->second, std::ssize(offsets));
  }
}

Csr PatternWriter::finish(std::int64_t owned_sources, std::int64_t ghost_sources,
                          const Csr* original) && {
  ensure(written_ == rows_.size(), "every row has its pattern");
  Patterns made{rows_, Array<std::int32_t>(longest_range_ + entries_), ranges_};
  for (std::int32_t step = 0; step < longest_range_; ++step) {
    made.offsets[step] = step;
  }
  if (original != nullptr) {
    made.original = std::make_shared<const Csr>(*original);
    made.places = Array<std::int32_t>(made.offsets.size(), 0);
    made.origins = Array<std::int64_t>(original->rows());
    for (std::int64_t row = 0; row < original->rows(); ++row) {
      const auto [base, first] = original->patterns->rows[row];
      made.origins[row] = original->row_starts[row] - (first == 0 ? base : 0);
    }
  }
  const auto shift = static_cast<std::uint32_t>(longest_range_ - 1);
  for (const auto& [pattern, first] : firsts_) {
    std::ranges::copy(pattern.first, made.offsets.begin() + shift + first);
    if (original != nullptr) {
      std::ranges::copy(pattern.second, made.places.begin() + shift + first);
    }
  }
  for (Patterns::Row& row : rows_) {
    row.first += row.first == 0 ? 0 : shift;
  }
  return {starts_, {}, owned_sources, ghost_sources, {}, std::make_shared<const Patterns>(made)};
}

void for_each_run(const Csr& csr, std::int64_t first_row, std::int64_t end_row,
                  FunctionRef<void(std::int64_t, std::int64_t)> visit) {
  const Patterns::Row* rows = csr.patterns->rows.data();
  for (std::int64_t row = first_row, next = row; row < end_row; row = next) {
    for (++next; next < end_row && rows[row].first != 0 && rows[next].first == rows[row].first &&
                 rows[next].base == rows[next - 1].base + 1 && csr.degree(next) == csr.degree(row);
         ++next) {
    }
    visit(row, next - row);
  }
}

std::span<const std::int32_t> pattern_of(const Csr& csr, std::int64_t row) {
  return {csr.patterns->offsets.data() + csr.patterns->rows[row].first,
          static_cast<std::size_t>(csr.degree(row))};
}

Csr transposed_patterns(const Csr& csr) {
  if (csr.patterns->original) {
    return *csr.patterns->original;
  }
  const std::int64_t sources = csr.owned_sources + csr.ghost_sources;
  const std::vector<Change> changes = changes_of(csr);
  const auto ranges = range_readers(csr);
  PatternWriter writer(sources);
  std::set<std::pair<std::int32_t, std::int32_t>> readers;
  std::vector<std::int32_t> offsets;
  std::vector<std::int32_t> places;
  std::int32_t last_end = 0;
  auto change = changes.begin();
  for (std::int64_t source = 0, count = 0; source < sources; source += count) {
    for (; change != changes.end() && change->source == source; ++change) {
      if (const std::pair reader(change->distance, change->place); change->begins) {
        readers.insert(reader);
      } else {
        readers.erase(reader);
      }
    }
    if (!ranges.empty() && readers.empty()) {
      const auto [begin, end] = ranges[source];
      writer.add_range(end == 0 ? last_end : begin, std::max(last_end, end));
      last_end = std::max(last_end, end);
      count = 1;
      continue;
    }
    offsets.clear();
    places.clear();
    for (const auto& [distance, place] : readers) {
      offsets.push_back(distance);
      places.push_back(place);
    }
    count = (change == changes.end() ? sources : change->source) - source;
    writer.add_run(count, source, offsets, places);
  }
  return std::move(writer).finish(csr.rows(), 0, &csr);
}

Csr listed(const Csr& csr) {
  if (!csr.patterns) {
    return csr;
  }
  constexpr std::int64_t most_moved_edges = std::numeric_limits<std::uint32_t>::max();
  if (csr.moves_edges() && csr.edges() > most_moved_edges) {
    reject("{} edges that are not in row order are more than {}", csr.edges(), most_moved_edges);
  }
  check_memory(std::min(csr.edges(), std::int64_t{1} << 58) * 16, "a list of the graph's edges");
  const Csr all{csr.row_starts, Array<std::uint32_t>(csr.edges()), csr.owned_sources,
                csr.ghost_sources, Array<std::uint32_t>(csr.moves_edges() ? csr.edges() : 0)};
  parallel_ranges(csr.rows(), 64, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      for (std::int64_t edge = csr.row_starts[row]; edge < csr.row_starts[row + 1]; ++edge) {
        all.sources[edge] = csr.source(row, edge);
        if (!all.edge_ids.empty()) {
          all.edge_ids[edge] = csr.field_row(row, edge);
        }
      }
    }
  });
  return all;
}

} // namespace tiga::graph
