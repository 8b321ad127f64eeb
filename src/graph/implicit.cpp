#include "graph/implicit.hpp"

#include <set>

#include "base/fail.hpp"
#include "graph/patterns.hpp"
#include "graph/whole.hpp"

namespace tiga::graph {
namespace {

std::int64_t wrapped(std::int64_t position, std::int64_t extent) {
  return ((position % extent) + extent) % extent;
}

/// The offsets that can reach a cell, with each step shorter than its axis.
std::vector<Shape> within_grid(const Shape& extents, std::vector<Shape> offsets, bool periodic) {
  std::erase_if(offsets, [&](const Shape& offset) {
    const auto is_shorter = [](std::int64_t step, std::int64_t extent) {
      return step < extent && step > -extent;
    };
    return !periodic && !std::ranges::equal(offset, extents, is_shorter);
  });
  for (Shape& offset : offsets) {
    std::ranges::transform(offset, extents, offset.begin(), std::modulus());
  }
  return offsets;
}

/// How far each source of a `cell` is from it, in row-major order.
void find_distances(const Shape& extents, const std::vector<Shape>& offsets, bool periodic,
                    const Shape& cell, std::vector<std::int32_t>& distances) {
  distances.clear();
  for (const Shape& offset : offsets) {
    std::int64_t distance = 0;
    bool is_inside = true;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      std::int64_t there = cell[axis] + offset[axis];
      if (there < 0 || there >= extents[axis]) {
        there = wrapped(there, extents[axis]);
        is_inside = false;
      }
      distance = (distance * extents[axis]) + there - cell[axis];
    }
    if (is_inside || periodic) {
      distances.push_back(static_cast<std::int32_t>(distance));
    }
  }
}

} // namespace

Csr dense(std::int64_t sources, std::int64_t destinations) {
  PatternWriter writer(checked_count(destinations, "destinations"));
  checked_count(sources, "sources");
  for (std::int64_t row = 0; row < destinations; ++row) {
    writer.add_range(0, sources);
  }
  return std::move(writer).finish(sources);
}

Csr sequences(const Tensor& bounds, bool causal) {
  std::vector<std::int64_t> starts(element_count(bounds.shape()));
  for (std::int64_t index = 0; std::int64_t& start : starts) {
    start = bounds.at<std::int64_t>(index++);
  }
  if (starts.empty() || starts[0] != 0) {
    reject("cu_seqlens must start with 0");
  }
  if (const auto lower = std::ranges::is_sorted_until(starts); lower != starts.end()) {
    reject("cu_seqlens falls from {} to {} at position {}", lower[-1], *lower,
           lower - starts.begin());
  }
  PatternWriter writer(checked_count(starts.back(), "positions"));
  for (auto start = starts.begin(); start + 1 != starts.end(); ++start) {
    for (std::int64_t row = start[0]; row < start[1]; ++row) {
      writer.add_range(start[0], causal ? row + 1 : start[1]);
    }
  }
  return std::move(writer).finish(starts.back());
}

Csr stencil(const Shape& extents, const std::vector<Shape>& offsets, bool periodic) {
  std::int64_t cells = 1;
  for (const std::int64_t extent : extents) {
    cells = checked_count(cells * checked_count(extent, "cells"), "cells");
  }
  const auto fits = [&](const Shape& offset) { return offset.size() == extents.size(); };
  if (extents.empty() || cells == 0 || !std::ranges::all_of(offsets, fits)) {
    reject("a stencil needs a grid with cells, and offsets with a number for each of its axes");
  }
  const std::vector<Shape> steps = within_grid(extents, offsets, periodic);

  // Along the last axis a pattern lasts until one of its offsets crosses an end.
  std::set<std::int64_t> stops{extents.back()};
  for (const Shape& step : steps) {
    stops.insert(wrapped(-step.back(), extents.back()));
  }
  stops.erase(0);
  PatternWriter writer(cells);
  std::vector<std::int32_t> distances;
  Shape cell(extents.size());
  for (std::int64_t line = 0; line < cells; line += extents.back()) {
    for (const std::int64_t stop : stops) {
      find_distances(extents, steps, periodic, cell, distances);
      writer.add_run(stop - cell.back(), line + cell.back(), distances);
      cell.back() = stop;
    }
    for (std::size_t axis = cell.size() - 1; axis > 0 && cell[axis] == extents[axis]; --axis) {
      cell[axis] = 0;
      ++cell[axis - 1];
    }
  }
  return std::move(writer).finish(cells);
}

Csr patterns_in_turn(const std::vector<Csr>& blocks, std::int64_t rows) {
  PatternWriter writer(rows);
  std::int64_t sources = 0;
  for (const Csr& block : blocks) {
    for_each_run(block, 0, block.rows(), [&](std::int64_t row, std::int64_t count) {
      const auto [base, first] = block.patterns->rows[row];
      const std::span<const std::int32_t> offsets = pattern_of(block, row);
      if (first == 0) {
        writer.add_range(sources + base, sources + base + block.degree(row));
      } else {
        writer.add_run(count, sources + base, {offsets.begin(), offsets.end()});
      }
    });
    sources += block.owned_sources;
  }
  return std::move(writer).finish(sources);
}

} // namespace tiga::graph
