#pragma once

// Graphs that one rank holds whole, made from arrays and from each other. Indices are int32 or
// int64. They are always copied and checked, and an input error names the first that is wrong.

#include <optional>

#include "graph/csr.hpp"
#include "tiga/tensor.hpp"

namespace tiga::graph {

/// Of nodes, which an error calls `what`.
std::int64_t checked_count(std::int64_t count, std::string_view what);

Array<std::int64_t> checked_row_starts(const Tensor& row_starts, std::int64_t edges);

/// Each must be below `count`. An error calls it `what`.
IndexArray checked_ids(const Tensor& ids, std::int64_t count, std::string_view what);

/// Without `sources`, there are as many as the ids need, or as there are rows if there is no edge.
Csr from_csr(const Tensor& row_starts, const Tensor& ids, std::optional<std::int64_t> sources);

/// A row keeps its edges in the given order, and so do edge fields. A count that is left out is the
/// least that fits its ids; if both are, the graph is square.
Csr from_coo(const Tensor& source_ids, const Tensor& destination_ids,
             std::optional<std::int64_t> sources, std::optional<std::int64_t> destinations);

/// Row `i` reads the sources `(i * degree + k) % nodes`.
Csr regular(std::int64_t nodes, std::int64_t degree);

/// The source and the destination of each edge, in the order of the edge fields.
std::pair<Array<std::uint32_t>, Array<std::uint32_t>> endpoints(const Csr& csr);

/// The same edges in the same order, with their ends swapped. Ghosts become the last rows.
Csr transposed(const Csr& csr);

/// Some rows with their edges, which keep their places in the edge fields.
Csr rows_of(const Csr& csr, std::int64_t first, std::int64_t count);

/// The graphs one after another, with no edge between two of them.
Csr block_diagonal(const std::vector<Csr>& blocks);

/// The least and the greatest length of a row, or zeros if there is none.
std::pair<std::int64_t, std::int64_t> degree_bounds(const Csr& csr);

/// How many rows have each length, up to the greatest.
std::vector<std::int64_t> degree_histogram(const Csr& csr);

/// The mean distance between the two ids of an edge, over at most `samples` evenly spaced edges.
double mean_span(const Csr& csr, std::int64_t samples);

} // namespace tiga::graph
