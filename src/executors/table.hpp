#pragma once

#include "kernels/kernel.hpp"
#include "runtime/executor.hpp"

namespace tiga::executors {

/// The arrays that a kernel reads of a layout with RowTables.
inline std::map<kernels::Word, Buffer> row_tables_of(const graph::Layout& layout) {
  using enum kernels::Word;
  const auto& tables = std::get<graph::RowTables>(layout.tables);
  const graph::Patterns rules = tables.patterns ? *tables.patterns : graph::Patterns();
  return {{row_starts, tables.starts.buffer()},
          {sources, tables.sources.buffer()},
          {edge_ids, layout.edge_ids.value_or(IndexArray()).buffer()},
          {run_starts, tables.run_starts.buffer()},
          {runs, tables.runs.buffer()},
          {patterns, rules.rows.buffer()},
          {offsets, rules.offsets.buffer()},
          {origins, rules.origins.buffer()},
          {places, rules.places.buffer()}};
}

/// Writes the arrays of a launch into a kernel's table.
inline void point_at(const runtime::KernelArguments& arguments, const kernels::TableShape& shape,
                     std::span<std::uintptr_t> table) {
  const auto point = [&](std::size_t word, const void* to) {
    table[word] = reinterpret_cast<std::uintptr_t>(to);
  };
  for (std::size_t index = 0; index < shape.reads; ++index) {
    point(kernels::TableShape::read(index), arguments.inputs[index].data);
    point(kernels::TableShape::ghosts(index), arguments.inputs[index].ghosts);
  }
  for (std::size_t index = 0; index < shape.results; ++index) {
    point(shape.result(index), arguments.results[index]);
  }
}

} // namespace tiga::executors
