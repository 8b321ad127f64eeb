#pragma once

#include <string>
#include <vector>

#include "tiga/partition.hpp"

namespace tiga {

/// What entry (i, j) of a matrix means. An edge list's line `u v` is always an edge from u to v.
enum class MatrixAs : std::uint8_t {
  graph,  ///< An edge from i to j.
  matrix, ///< Row i reads column j, so that a weighted sum is the matrix times a vector.
};

struct ReadOptions {
  std::string format =
      {}; ///< "edgelist", "mtx", "metis", "dimacs" or "pace". If it is empty, the file shows which.
  MatrixAs matrix_as = MatrixAs::graph;
  bool undirected = false;  ///< Adds the reverse of each edge that is not a loop.
  bool keep_weights = true; ///< Without them, a complex matrix can be read too.
  /// An edge list's source, destination and perhaps weight: names, or numbers from 1.
  std::vector<std::string> columns = {};
  /// A file that lists an edge list's vertices, so that isolated ones are kept.
  std::string vertices = {};
  Partition partition = Partition::work;
};

/// How a graph was read.
struct GraphOrigin {
  std::string description;
  bool has_weights = false; ///< Whether it has any, kept or not.
  std::vector<std::string> warnings = {};
};

} // namespace tiga
