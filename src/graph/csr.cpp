#include "graph/csr.hpp"

#include <bit>
#include <numeric>

#include "base/numbers.hpp"
#include "base/parallel.hpp"

namespace tiga::graph {
namespace {

// The sort has two levels, so that each scatter stays in cache. Pieces of the list are first sorted
// in place by bucket, a range of rows; each bucket is then collected from all pieces.
constexpr std::int64_t piece_edges = 1 << 17;
constexpr std::int64_t bucket_edges = 1 << 16;
constexpr std::int64_t most_buckets = 1 << 10;

struct Piece {
  EdgeBatch edges;
  std::vector<std::uint32_t> bucket_starts = {};

  // Once the piece is sorted, local numbers lie where its ids were.
  std::uint32_t* rows() const { return Array<std::uint32_t>(edges.destinations.buffer()).data(); }
  std::uint32_t* sources() const { return Array<std::uint32_t>(edges.sources.buffer()).data(); }
};

struct Scratch {
  std::vector<std::uint32_t> rows;
  std::vector<std::uint32_t> sources;
  std::vector<double> weights;
};

std::vector<Piece> cut_into_pieces(const EdgeList& list) {
  std::vector<Piece> pieces;
  for (const EdgeBatch& batch : list.batches) {
    for (std::int64_t first = 0; first < batch.size(); first += piece_edges) {
      const std::int64_t count = std::min(piece_edges, batch.size() - first);
      pieces.push_back({{batch.sources.slice(first, count), batch.destinations.slice(first, count),
                         list.weighted ? batch.weights.slice(first, count) : Array<double>()}});
    }
  }
  return pieces;
}

void sort_by_bucket(Piece& piece, const Scratch& scratch, int shift, std::int64_t buckets) {
  piece.bucket_starts.resize(buckets + 1);
  for (const std::uint32_t row : scratch.rows) {
    ++piece.bucket_starts[(row >> shift) + 1];
  }
  std::partial_sum(piece.bucket_starts.begin(), piece.bucket_starts.end(),
                   piece.bucket_starts.begin());
  std::vector<std::uint32_t> cursors = piece.bucket_starts;
  std::uint32_t* rows = piece.rows();
  std::uint32_t* sources = piece.sources();
  double* weights = piece.edges.weights.data();
  for (std::size_t edge = 0; edge < scratch.rows.size(); ++edge) {
    const std::uint32_t row = scratch.rows[edge];
    const std::uint32_t place = cursors[row >> shift]++;
    rows[place] = row;
    sources[place] = scratch.sources[edge];
    if (weights != nullptr) {
      weights[place] = scratch.weights[edge];
    }
  }
}

} // namespace

Array<double> sort_into_rows(EdgeList edges, std::int64_t rows, Localize local_row,
                             Localize local_source, Csr& csr) {
  const std::int64_t total = edges.size();
  const std::int64_t wanted = std::clamp<std::int64_t>(total / bucket_edges, 1, most_buckets);
  const int shift = std::min<int>(31, std::bit_width(static_cast<std::uint64_t>(rows / wanted)));
  const std::int64_t buckets = divide_up(rows, std::int64_t{1} << shift);
  std::vector<Piece> pieces = cut_into_pieces(edges);
  edges.batches.clear();

  std::vector<Scratch> scratches(thread_count());
  parallel_for(std::ssize(pieces), [&](std::int64_t index, int thread) {
    const EdgeBatch& batch = pieces[index].edges;
    Scratch& scratch = scratches[thread];
    scratch.rows.resize(batch.size());
    scratch.sources.resize(batch.size());
    scratch.weights.assign(batch.weights.begin(), batch.weights.end());
    local_row(batch.destinations, scratch.rows.data());
    local_source(batch.sources, scratch.sources.data());
    sort_by_bucket(pieces[index], scratch, shift, buckets);
  });

  csr.row_starts = Array<std::int64_t>(rows + 1);
  csr.row_starts[rows] = total;
  csr.sources = Array<std::uint32_t>(total);
  Array<double> weights(edges.weighted ? total : 0);
  parallel_for(buckets, [&](std::int64_t bucket, int) {
    const std::int64_t first_row = bucket << shift;
    std::vector<std::int64_t> cursors(std::min(rows - first_row, std::int64_t{1} << shift));
    std::int64_t start = 0;
    for (const Piece& piece : pieces) {
      const std::uint32_t begin = piece.bucket_starts[bucket];
      start += begin;
      for (const std::uint32_t row :
           std::span(piece.rows() + begin, piece.bucket_starts[bucket + 1] - begin)) {
        ++cursors[row - first_row];
      }
    }
    std::exclusive_scan(cursors.begin(), cursors.end(), csr.row_starts.data() + first_row, start);
    std::copy_n(csr.row_starts.data() + first_row, cursors.size(), cursors.begin());
    std::uint32_t* sorted_sources = csr.sources.data();
    double* sorted_weights = weights.data();
    for (const Piece& piece : pieces) {
      const std::uint32_t* piece_rows = piece.rows();
      const std::uint32_t* piece_sources = piece.sources();
      const double* piece_weights = piece.edges.weights.data();
      const std::uint32_t end = piece.bucket_starts[bucket + 1];
      for (std::uint32_t edge = piece.bucket_starts[bucket]; edge < end; ++edge) {
        const std::int64_t place = cursors[piece_rows[edge] - first_row]++;
        sorted_sources[place] = piece_sources[edge];
        if (piece_weights != nullptr) {
          sorted_weights[place] = piece_weights[edge];
        }
      }
    }
  });
  return weights;
}

Array<std::int64_t> count_source_uses(const Csr& csr) {
  const std::int64_t sources = csr.owned_sources + csr.ghost_sources;
  // Each part counts into a table of its own. The tables take at most a byte an edge together.
  const std::int64_t affordable = csr.edges() / (4 * (sources + 1));
  const std::int64_t grain = std::clamp<std::int64_t>(
      divide_up(csr.edges(), std::clamp<std::int64_t>(affordable, 1, thread_count())), light_grain,
      std::numeric_limits<std::uint32_t>::max());
  std::vector<Array<std::uint32_t>> tables(divide_up(csr.edges(), grain));
  parallel_ranges(csr.edges(), grain, [&](std::int64_t begin, std::int64_t end) {
    std::uint32_t* counts = (tables[begin / grain] = Array<std::uint32_t>(sources, 0)).data();
    for (const std::uint32_t source : std::span(csr.sources.data() + begin, end - begin)) {
      ++counts[source];
    }
  });
  Array<std::int64_t> uses(sources);
  parallel_ranges(sources, light_grain, [&](std::int64_t begin, std::int64_t end) {
    std::fill(uses.data() + begin, uses.data() + end, 0);
    for (const Array<std::uint32_t>& counts : tables) {
      std::transform(counts.data() + begin, counts.data() + end, uses.data() + begin,
                     uses.data() + begin, std::plus());
    }
  });
  return uses;
}

} // namespace tiga::graph
