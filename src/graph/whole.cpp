#include "graph/whole.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "base/grouping.hpp"
#include "base/memory.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "base/rows.hpp"
#include "graph/implicit.hpp"
#include "graph/patterns.hpp"

namespace tiga::graph {
namespace {

constexpr std::int64_t most_nodes = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t most_edge_ids = std::numeric_limits<std::uint32_t>::max();

template <class Function> auto visit_indices(const Tensor& indices, Function function) {
  return indices.dtype() == DType::int32 ? function(indices.values<std::int32_t>())
                                         : function(indices.values<std::int64_t>());
}

/// Ids in 32 bits, and one more than the largest.
struct Ids {
  Array<std::uint32_t> ids;
  std::int64_t bound = 0;
};

/// Each id is read once, so that what is kept was checked even if its owner changes it meanwhile.
/// Returns one more than the largest.
template <class T>
std::int64_t copy_checked(const Tensor& given, std::span<T> ids, std::int64_t limit,
                          std::string_view what) {
  std::vector<std::int64_t> bounds(divide_up(std::ssize(ids), light_grain) + 1);
  visit_indices(given, [&](auto values) {
    parallel_ranges(std::ssize(ids), light_grain, [&](std::int64_t begin, std::int64_t end) {
      std::int64_t bound = 0;
      for (std::int64_t edge = begin; edge < end; ++edge) {
        const std::int64_t id = values[edge];
        if (id < 0 || id >= limit) {
          reject("edge {} has the {} {}, but ids must be at least 0 and below {}", edge, what, id,
                 limit);
        }
        ids[edge] = id;
        bound = std::max(bound, id + 1);
      }
      bounds[begin / light_grain] = bound;
    });
  });
  return std::ranges::max(bounds);
}

Ids copy_ids(const Tensor& given, std::optional<std::int64_t> count, std::string_view what) {
  const std::int64_t limit = count ? checked_count(*count, fmt::format("{}s", what)) : most_nodes;
  const Array<std::uint32_t> ids(element_count(given.shape()));
  return {ids, copy_checked<std::uint32_t>(given, ids, limit, what)};
}

/// `rows` becomes scratch.
Csr sorted_by_row(const Array<std::uint32_t>& source_ids, Array<std::uint32_t> rows,
                  std::int64_t sources, std::int64_t destinations) {
  const bool in_order = std::ranges::is_sorted(rows);
  const Grouping by_row = group_by(std::move(rows), destinations);
  Csr csr{Array<std::int64_t>(destinations + 1, 0), source_ids, sources};
  std::partial_sum(by_row.counts.begin(), by_row.counts.end(), csr.row_starts.begin() + 1);
  if (!in_order) {
    csr.sources = by_row.arrange(source_ids);
    csr.edge_ids = by_row.order();
  }
  return csr;
}

} // namespace

std::int64_t checked_count(std::int64_t count, std::string_view what) {
  if (count < 0 || count > most_nodes) {
    reject("the number of {} is {}, but must be from 0 to {}", what, count, most_nodes);
  }
  check_memory(count * 32, what);
  return count;
}

IndexArray checked_ids(const Tensor& ids, std::int64_t count, std::string_view what) {
  IndexArray copy(element_count(ids.shape()), count);
  copy.visit([&](auto numbers) { copy_checked(ids, numbers, count, what); });
  return copy;
}

Array<std::int64_t> checked_row_starts(const Tensor& row_starts, std::int64_t edges) {
  Array<std::int64_t> starts;
  visit_indices(row_starts, [&](auto given) {
    if (given.empty()) {
      reject("row_ptr is empty, but needs one entry more than there are destinations");
    }
    starts = Array<std::int64_t>(checked_count(std::ssize(given) - 1, "destinations") + 1);
    std::ranges::copy(given, starts.begin());
  });
  if (starts[0] != 0 || starts.back() != edges) {
    reject("row_ptr runs from {} to {}, but must run from 0 to the number of edges, {}", starts[0],
           starts.back(), edges);
  }
  if (const std::int64_t* lower = std::ranges::is_sorted_until(starts); lower != starts.end()) {
    reject("row_ptr falls from {} to {} at position {}", lower[-1], *lower, lower - starts.begin());
  }
  return starts;
}

Csr from_csr(const Tensor& row_starts, const Tensor& ids, std::optional<std::int64_t> sources) {
  const std::int64_t edges = element_count(ids.shape());
  const Array<std::int64_t> starts = checked_row_starts(row_starts, edges);
  const Ids copied = copy_ids(ids, sources, "source");
  Csr csr{starts, copied.ids};
  csr.owned_sources =
      checked_count(sources.value_or(edges == 0 ? csr.rows() : copied.bound), "sources");
  return csr;
}

Csr from_coo(const Tensor& source_ids, const Tensor& destination_ids,
             std::optional<std::int64_t> sources, std::optional<std::int64_t> destinations) {
  Ids from = copy_ids(source_ids, sources, "source");
  Ids to = copy_ids(destination_ids, destinations, "destination");
  if (from.ids.size() != to.ids.size()) {
    reject("there are {} source ids, but {} destination ids", from.ids.size(), to.ids.size());
  }
  if (!sources && !destinations) {
    from.bound = to.bound = std::max(from.bound, to.bound);
  }
  return sorted_by_row(from.ids, to.ids, checked_count(sources.value_or(from.bound), "sources"),
                       checked_count(destinations.value_or(to.bound), "destinations"));
}

Csr regular(std::int64_t nodes, std::int64_t degree) {
  if (checked_count(nodes, "nodes") == 0 || degree < 0 || degree > most_nodes / 4) {
    reject("a regular graph cannot have {} nodes of degree {}", nodes, degree);
  }
  check_memory(nodes * degree * 4, "the edges");
  Csr csr{Array<std::int64_t>(nodes + 1), Array<std::uint32_t>(nodes * degree), nodes};
  for (std::int64_t row = 0; row <= nodes; ++row) {
    csr.row_starts[row] = row * degree;
  }
  parallel_ranges(csr.edges(), light_grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t edge = begin; edge < end; ++edge) {
      csr.sources[edge] = edge % nodes;
    }
  });
  return csr;
}

std::pair<Array<std::uint32_t>, Array<std::uint32_t>> endpoints(const Csr& csr) {
  if (csr.patterns) {
    return endpoints(listed(csr));
  }
  const Array<std::uint32_t> rows(csr.edges());
  const Array<std::uint32_t> sources(csr.edges());
  parallel_ranges(csr.rows(), light_grain / 16, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      for (std::int64_t place = csr.row_starts[row]; place < csr.row_starts[row + 1]; ++place) {
        const std::int64_t edge = csr.edge_ids.empty() ? place : csr.edge_ids[place];
        rows[edge] = row;
        sources[edge] = csr.sources[place];
      }
    }
  });
  return {sources, rows};
}

Csr transposed(const Csr& csr) {
  if (csr.patterns) {
    return transposed_patterns(csr);
  }
  const auto [sources, rows] = endpoints(csr);
  return sorted_by_row(rows, sources, csr.rows(), csr.owned_sources + csr.ghost_sources);
}

Csr rows_of(const Csr& csr, std::int64_t first, std::int64_t count) {
  if (count == csr.rows()) {
    return csr;
  }
  const std::int64_t start = csr.row_starts[first];
  const std::int64_t edges = csr.row_starts[first + count] - start;
  Csr part{Array<std::int64_t>(count + 1), {}, csr.owned_sources, csr.ghost_sources};
  std::ranges::transform(csr.row_starts.slice(first, count + 1), part.row_starts.begin(),
                         [start](std::int64_t place) { return place - start; });
  if (csr.patterns) {
    ensure(count == 0 || (csr.moves_edges() && csr.patterns->ranges == 0),
           "patterns find their edge fields without the numbers of their rows");
    Patterns own = *csr.patterns;
    own.rows = own.rows.slice(first, count);
    own.ranges = 0;
    part.patterns = std::make_shared<const Patterns>(own);
    return part;
  }
  part.sources = csr.sources.slice(start, edges);
  part.edge_ids =
      csr.edge_ids.empty() ? Array<std::uint32_t>(edges) : csr.edge_ids.slice(start, edges);
  if (csr.edge_ids.empty()) {
    std::iota(part.edge_ids.begin(), part.edge_ids.end(), start);
  }
  return part;
}

Csr block_diagonal(const std::vector<Csr>& blocks) {
  std::int64_t rows = 0;
  std::int64_t edges = 0;
  std::int64_t sources = 0;
  bool has_ids = false;
  for (const Csr& block : blocks) {
    rows += block.rows();
    edges += block.edges();
    sources += block.owned_sources;
    has_ids = has_ids || block.moves_edges();
  }
  checked_count(sources, "sources");
  checked_count(rows, "destinations");
  if (!has_ids && std::ranges::all_of(blocks, [](const Csr& block) { return !!block.patterns; })) {
    return patterns_in_turn(blocks, rows);
  }
  if (has_ids && edges > most_edge_ids) {
    reject("{} edges that are not in row order are more than {}", edges, most_edge_ids);
  }
  check_memory(edges * 4, "the edges");
  Csr all{Array<std::int64_t>(rows + 1, 0), Array<std::uint32_t>(edges)};
  all.edge_ids = Array<std::uint32_t>(has_ids ? edges : 0);
  std::int64_t* start = all.row_starts.data();
  for (const Csr& given : blocks) {
    const Csr block = listed(given);
    const std::int64_t first = *start;
    for (std::int64_t place = 0; place < block.edges(); ++place) {
      all.sources[first + place] = all.owned_sources + block.sources[place];
      if (has_ids) {
        all.edge_ids[first + place] =
            first + (block.edge_ids.empty() ? place : block.edge_ids[place]);
      }
    }
    for (std::int64_t row = 1; row <= block.rows(); ++row) {
      *++start = first + block.row_starts[row];
    }
    all.owned_sources += block.owned_sources;
  }
  return all;
}

std::pair<std::int64_t, std::int64_t> degree_bounds(const Csr& csr) {
  std::int64_t least = csr.edges();
  std::int64_t most = 0;
  for (std::int64_t row = 0; row < csr.rows(); ++row) {
    least = std::min(least, csr.degree(row));
    most = std::max(most, csr.degree(row));
  }
  return {least, most};
}

std::vector<std::int64_t> degree_histogram(const Csr& csr) {
  std::vector<std::int64_t> counts(degree_bounds(csr).second + 1);
  for (std::int64_t row = 0; row < csr.rows(); ++row) {
    ++counts[csr.degree(row)];
  }
  return counts;
}

double mean_span(const Csr& csr, std::int64_t samples) {
  samples = std::min(samples, csr.edges());
  double total = 0;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const auto edge = static_cast<std::int64_t>(1.0L * sample * csr.edges() / samples);
    const std::int64_t row = csr.row_of(edge);
    total += static_cast<double>(std::abs(csr.source(row, edge) - row));
  }
  return samples <= 0 ? 0 : total / static_cast<double>(samples);
}

} // namespace tiga::graph
