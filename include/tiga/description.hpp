#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tiga {

enum class CodeKind : std::uint8_t { loops, llvm, assembly, cuda, ptx };

/// One kernel of an executable.
struct Schedule {
  std::string operation;
  std::string source_line; ///< Of the program's operation that it came from, as FILE:LINE.
  std::string traversal;   ///< "map", "scan", or the layout: "rows", "split rows" or "sliced".
  std::int64_t rows = 0;
  std::int64_t blocks = 0;         ///< What threads take one at a time. A map does not tell.
  std::int64_t bytes_per_edge = 0; ///< What it stores for each edge.
  /// Writes the kernel's code out, which is empty if its backend has none of that kind.
  std::function<std::string(CodeKind)> code;
};

/// What an executable runs on this rank. It can outlive the executable, and holds no graph.
struct Description {
  std::string tasks; ///< One to a line, with the layout of each apply.
  std::vector<Schedule> kernels;
  std::function<std::string()> program; ///< Writes the program out, as the passes left it.
};

} // namespace tiga
