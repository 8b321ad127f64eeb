#pragma once

// Edges between points. Searches are exact, in float64, and do not depend on the threads.

#include "graph/csr.hpp"
#include "graph/lattice.hpp"

namespace tiga::graph {

/// Some consecutive rows of a relation between points.
struct Pairs {
  Csr csr;
  std::int64_t first_row = 0;
  /// With a periodic axis: for each edge and axis, how many of that lattice vector are added to the
  /// source. They are float16 if that holds them all, and float32 otherwise.
  std::optional<Tensor> shifts = {};
};

/// Each image of a point that lies at most the cutoff from another, or from itself. There is one
/// cutoff, one for each destination, or one for each destination and source. An edge has its
/// reverse if their cutoffs are the same. The first `rows` points are the destinations.
Pairs within_radius(const Points& points, std::int64_t rows, const Tensor& cutoffs,
                    const Lattice& lattice, bool exclude_self);

/// It throws an input error for one that is negative or not finite.
double greatest_cutoff(const Tensor& cutoffs);

/// The `k` nearest candidates of each query, nearest first, and of equally near ones the first.
/// Without queries they are the candidates themselves.
Pairs nearest(const Points& candidates, const std::optional<Points>& queries, std::int64_t k,
              bool exclude_self);

/// All sources of some rows, each at the image that lies within half a cell along every axis.
Pairs all_pairs(const Points& points, const Lattice& lattice, bool exclude_self,
                std::int64_t first_row, std::int64_t rows);

/// `first_row` counts from that of the `pairs`.
Pairs some_rows(const Pairs& pairs, std::int64_t first_row, std::int64_t rows);

Pairs filtered(const Pairs& pairs, std::span<const bool> keeps);

/// Parts that follow each other, of which there is at least one.
Pairs stacked(const std::vector<Pairs>& parts);

} // namespace tiga::graph
