#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tiga/program.hpp"
#include "tiga/tensor.hpp"

namespace tiga {

/// A whole job, as `tiga-run run` takes it. docs/jobs.md has the format.
///
/// Its program is written for one rank, and distribute() makes it run on any number. It has one
/// square relation, named "graph". Each output has a row for each node, or none.
struct JobFile {
  Program program;
  Tensors parameters = {}; ///< The defaults of inputs that are one number each.
  Tensors constants = {};  ///< The other inputs that are not fields of the graph.
  std::map<std::string, std::int64_t> extents = {}; ///< See ExecutableOptions.

  /// An input with a row for each node, or for each edge.
  struct Field {
    std::string name;
    bool is_of_edges;
    DType dtype;
    Shape item;
  };

  /// Those that the program uses. It throws an input error unless the job is as described above.
  std::vector<Field> fields() const;

  /// Whether an output has a row for each node.
  bool is_by_node(std::size_t output) const;
  const std::vector<std::string>& output_names() const;

  // What these two read is verified.
  static JobFile parse(std::string text);
  static JobFile read(const std::string& path);

  std::string text() const;
  void write(const std::string& path) const; ///< The file appears whole or not at all.
};

} // namespace tiga
