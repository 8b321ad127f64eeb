#pragma once

// Reading and writing values for a graph's vertices. All functions that take a graph or a runtime
// are collective. Rank 0 does the writing, and a file appears whole or not at all.

#include "tiga/graph.hpp"

namespace tiga {

/// This rank's rows of `name.h5:/dataset`, of a `.npy` file, or of text with an id and its values
/// on each line. Rows of the first two follow the ascending ids.
Tensor read_field(const Graph& graph, const std::string& name, DType dtype = DType::float64);

/// The same for a real field of the sources that the graph's store has.
std::optional<Tensor> stored_field(const Graph& graph, const std::string& name,
                                   DType dtype = DType::float64);

/// The same for a field of the edges. Any graph's weights are its field `weight`.
std::optional<Tensor> stored_edge_field(const Graph& graph, const std::string& name,
                                        DType dtype = DType::float64);

/// What a store holds.
struct Converted {
  std::int64_t vertices = 0;
  std::int64_t edges = 0;
  bool is_prepared = false; ///< Whether the budget had room to add the prepared layout.
  std::vector<std::string> warnings = {}; ///< Rank 0 has them.
};

/// Builds the store `path` from anything that Graph::read takes, within the runtime's memory.
/// `fields` has the files, as for read_field, of the fields that it is to hold for the sources.
Converted convert(Runtime& runtime, const std::string& graph, const std::string& path,
                  const ReadOptions& options = {},
                  const std::map<std::string, std::string>& fields = {});

/// The file that such a name refers to.
std::string field_path(const std::string& name);

/// Writes the id and the results of each vertex as `.csv`, `.txt` or `.h5`.
void write_results(const Graph& graph, const std::string& path,
                   const std::vector<std::pair<std::string, Tensor>>& results);

/// Writes each rank's `text`, in rank order.
void write_text(Runtime& runtime, const std::string& path, std::string_view text);

/// These throw now what write_results and write_text would throw for the path later.
void check_results_path(Runtime& runtime, const std::string& path);
void check_writable(Runtime& runtime, const std::string& path);

} // namespace tiga
