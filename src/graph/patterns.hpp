#pragma once

// Relations whose rows follow Patterns: how they are written, walked, transposed and listed.

#include <map>

#include "graph/csr.hpp"

namespace tiga::graph {

/// Takes the rows in order. Equal patterns are kept once.
class PatternWriter {
public:
  explicit PatternWriter(std::int64_t rows);

  void add_range(std::int64_t begin, std::int64_t end);

  /// `count` rows, each of which reads one source further than the last.
  void add_run(std::int64_t count, std::int64_t base, const std::vector<std::int32_t>& offsets,
               const std::vector<std::int32_t>& places = {});

  /// With an `original`, the rows are its transpose.
  Csr finish(std::int64_t owned_sources, std::int64_t ghost_sources = 0,
             const Csr* original = nullptr) &&;

private:
  using Pattern = std::pair<std::vector<std::int32_t>, std::vector<std::int32_t>>;

  void add_row(std::int64_t base, std::uint32_t first, std::int64_t degree);

  Array<std::int64_t> starts_;
  Array<Patterns::Row> rows_;
  std::int64_t written_ = 0;
  std::int64_t ranges_ = 0;
  std::int64_t longest_range_ = 1;
  std::map<Pattern, std::uint32_t> firsts_; // counted from 1, until the ranges' offsets come first
  std::map<Pattern, std::uint32_t>::const_iterator last_ = firsts_.end();
  std::int64_t entries_ = 0;
};

/// Cuts some rows into the longest runs that add_run could have written. A range is a run of one.
void for_each_run(const Csr& csr, std::int64_t first_row, std::int64_t end_row,
                  FunctionRef<void(std::int64_t row, std::int64_t count)> visit);

/// The offsets of a row's sources from its base.
std::span<const std::int32_t> pattern_of(const Csr& csr, std::int64_t row);

/// See `transposed`.
Csr transposed_patterns(const Csr& csr);

/// The same relation with its sources written out, if they are not yet.
Csr listed(const Csr& csr);

} // namespace tiga::graph
