#pragma once

#include "kernels/kernel.hpp"
#include "runtime/executor.hpp"

namespace tiga::executors {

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
