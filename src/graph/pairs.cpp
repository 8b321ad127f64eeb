#include "graph/pairs.hpp"

#include <cmath>
#include <cstring>

#include "base/fail.hpp"
#include "base/rows.hpp"

namespace tiga::graph {
namespace {

/// With room for so many rows and edges.
Pairs like(const Pairs& model, std::int64_t rows, std::int64_t edges) {
  Pairs pairs{
      {Array<std::int64_t>(rows + 1, 0), Array<std::uint32_t>(edges), model.csr.owned_sources},
      model.first_row};
  if (model.shifts) {
    pairs.shifts = Tensor(model.shifts->dtype(), {edges, model.shifts->shape()[1]});
  }
  return pairs;
}

void copy_edges(const Pairs& to, std::int64_t place, const Pairs& from, std::int64_t first,
                std::int64_t count) {
  std::copy_n(from.csr.sources.data() + first, count, to.csr.sources.data() + place);
  if (to.shifts && from.shifts) {
    const std::size_t bytes = row_bytes_of(*to.shifts);
    copy_bytes(to.shifts->buffer().data() + (place * bytes),
               from.shifts->buffer().data() + (first * bytes), count * bytes);
  }
}

} // namespace

Pairs all_pairs(const Points& points, const Lattice& lattice, bool exclude_self,
                std::int64_t first_row, std::int64_t rows) {
  const std::int64_t degree = std::max<std::int64_t>(points.count - (exclude_self ? 1 : 0), 0);
  Pairs pairs =
      like({{.sources = {}, .owned_sources = points.count}, first_row}, rows, rows * degree);
  std::span<float> shifts;
  if (!lattice.periodic().empty()) {
    shifts = pairs.shifts.emplace(DType::float32, Shape{rows * degree, points.dimensions})
                 .values<float>();
    std::ranges::fill(shifts, 0);
  }
  for (std::int64_t row = first_row, edge = 0; row < first_row + rows; ++row) {
    for (std::int64_t index = 0; index < degree; ++index, ++edge) {
      const std::int64_t source = index + (exclude_self && index >= row ? 1 : 0);
      pairs.csr.sources[edge] = source;
      for (const int axis : lattice.periodic()) {
        shifts[(edge * points.dimensions) + axis] = static_cast<float>(std::nearbyint(
            lattice.cells_along(axis, points[row]) - lattice.cells_along(axis, points[source])));
      }
    }
    pairs.csr.row_starts[row - first_row + 1] = edge;
  }
  return pairs;
}

Pairs some_rows(const Pairs& pairs, std::int64_t first_row, std::int64_t rows) {
  const std::int64_t* starts = pairs.csr.row_starts.data() + first_row;
  Pairs part = like(pairs, rows, starts[rows] - starts[0]);
  part.first_row += first_row;
  std::transform(starts, starts + rows + 1, part.csr.row_starts.begin(),
                 [&](std::int64_t start) { return start - starts[0]; });
  copy_edges(part, 0, pairs, starts[0], part.csr.edges());
  return part;
}

Pairs filtered(const Pairs& pairs, std::span<const bool> keeps) {
  const Csr& csr = pairs.csr;
  ensure(std::ssize(keeps) == csr.edges(), "there is a flag for each edge");
  Pairs kept = like(pairs, csr.rows(), std::ranges::count(keeps, true));
  for (std::int64_t row = 0, place = 0; row < csr.rows(); ++row) {
    for (std::int64_t edge = csr.row_starts[row]; edge < csr.row_starts[row + 1]; ++edge) {
      if (keeps[edge]) {
        copy_edges(kept, place++, pairs, edge, 1);
      }
    }
    kept.csr.row_starts[row + 1] = place;
  }
  return kept;
}

Pairs stacked(const std::vector<Pairs>& parts) {
  std::int64_t rows = 0;
  std::int64_t edges = 0;
  for (const Pairs& part : parts) {
    rows += part.csr.rows();
    edges += part.csr.edges();
  }
  Pairs whole = like(parts.at(0), rows, edges);
  std::int64_t* starts = whole.csr.row_starts.data();
  for (const Pairs& part : parts) {
    const std::int64_t place = *starts;
    copy_edges(whole, place, part, 0, part.csr.edges());
    std::ranges::transform(part.csr.row_starts, starts,
                           [&](std::int64_t start) { return place + start; });
    starts += part.csr.rows();
  }
  return whole;
}

} // namespace tiga::graph
