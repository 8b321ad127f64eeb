#pragma once

#include <optional>

#include "tiga/read_options.hpp"
#include "tiga/runtime.hpp"

namespace tiga {

namespace api {
struct GraphState;
}

struct DegreeSummary {
  std::int64_t least = 0;
  std::int64_t most = 0;
  std::int64_t vertices_with_none = 0;
};

/// An immutable graph, spread over the ranks of a runtime. A rank owns some vertices, and the edges
/// that end in them. Its rows of a node field follow owned_ids(), which ascend. Its rows of an edge
/// field follow their destinations, and then the edge order.
class Graph {
public:
  /// Collective. Reads a store, an HDF5 file, an edge list, or a Matrix Market, METIS, DIMACS or
  /// PACE file, plain or compressed, or generates `rmat:SCALE[:EDGES_PER_VERTEX[:SEED]]` or
  /// `grid:NXxNYxNZ`. No rank holds the whole graph. It is paged from disk if it does not fit
  /// RuntimeOptions::memory.
  static Graph read(Runtime& runtime, const std::string& name, const ReadOptions& options = {});

  /// Collective. A graph of the vertices 0 to `vertices - 1`. Each rank passes any share of the
  /// edges, and the edge order is rank by rank. `weights` is empty or has one for each edge.
  static Graph from_edges(Runtime& runtime, std::int64_t vertices,
                          std::span<const std::int64_t> sources,
                          std::span<const std::int64_t> destinations,
                          std::span<const double> weights = {},
                          Partition partition = Partition::work);

  // These count the whole graph. Only a rectangular matrix has other sources than vertices.
  std::int64_t vertices() const;
  std::int64_t sources() const;
  std::int64_t edges() const;

  // These are this rank's.
  std::span<const std::uint64_t> owned_ids() const;
  std::int64_t owned_edges() const;
  std::int64_t ghosts() const;

  /// Whether its edges stay on disk. Fields and results that overflow the budget are then there
  /// too.
  bool is_paged() const;

  /// Where a file has names, a vertex's id is the place of its name among all, sorted by bytes.
  bool has_names() const;
  std::string id_text(std::uint64_t id) const; ///< The name, or else the number.
  /// The reverse. A number need not be the id of a vertex.
  std::optional<std::uint64_t> id_named(std::string_view text) const;

  /// This rank's float64 edge weights, if the graph has any. They must not be changed.
  std::optional<Tensor> weights() const;

  const GraphOrigin& origin() const;

  /// How it was split, which is never `automatic`.
  Partition partition() const;

  /// Collective, and over the whole graph.
  DegreeSummary in_degrees() const;
  DegreeSummary out_degrees() const;

  /// Collective. How `partition` would split the graph among any number of `parts`. The graph
  /// itself must be in ranges.
  Split split(int parts, Partition partition) const;

  explicit Graph(std::shared_ptr<api::GraphState> state) : state_(std::move(state)) {}
  const std::shared_ptr<api::GraphState>& state() const { return state_; }

private:
  std::shared_ptr<api::GraphState> state_;
};

} // namespace tiga
