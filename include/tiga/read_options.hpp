#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tiga/partition.hpp"

namespace tiga {

/// What entry (i, j) of a matrix means. An edge list's line `u v` is always an edge from u to v.
enum class MatrixAs : std::uint8_t {
  graph,  ///< An edge from i to j.
  matrix, ///< Row i reads column j, so that a weighted sum is the matrix times a vector.
  either, ///< It makes no difference: a matrix that is not declared symmetric is refused.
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
  bool names = false; ///< Takes an edge list's ids as names, even those that look like numbers.
  std::optional<bool> header = {}; ///< Whether an edge list has one, if the file does not show it.
  /// What a vertex's values will take, beyond a few numbers. It helps to decide whether the graph
  /// must be paged within RuntimeOptions::memory.
  std::size_t bytes_per_vertex = 0;
};

/// How a graph was read.
struct GraphOrigin {
  std::string description;
  bool has_weights = false; ///< Whether it has any, kept or not.
  std::vector<std::string> warnings = {};
  std::vector<std::string> fields = {}; ///< A store's, each with its dtype and shape.
};

} // namespace tiga
