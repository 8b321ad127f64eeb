#pragma once

#include <map>

#include "partition/degree_order.hpp"
#include "partition/local_graph.hpp"

namespace tiga::runtime {

/// What decides the layout of a graph. The first is this rank's, the others are the whole graph's.
struct GraphStatistics {
  bool banded_here = false; ///< Most of the owned sources are within half a tile of their rows.
  bool banded = false;
  bool skewed = false; ///< A few sources have most of the edges.
};

/// A rank's part of a graph, and what has been derived from it for programs so far. Deriving is
/// collective, so every rank asks for the same things in the same order.
class PreparedGraph {
public:
  PreparedGraph(comm::Communicator& comm, partition::LocalGraph local)
      : comm_(comm), local_(std::move(local)), given_order_{{}, local_.halo} {}

  const partition::LocalGraph& local() const { return local_; }

  PreparedGraph& transposed();
  Array<std::int64_t> in_degrees() const;
  const Array<std::int64_t>& out_degrees();
  const GraphStatistics& statistics();

  /// The order of the nodes for a program. Only one that `repeats` earns back a renumbering.
  const partition::NodeOrder& node_order(bool repeats);

  /// `order` is one that node_order returned.
  const graph::Layout& layout(const partition::NodeOrder& order, graph::LayoutKind kind,
                              bool with_edge_ids);

private:
  comm::Communicator& comm_;
  partition::LocalGraph local_;
  std::unique_ptr<PreparedGraph> transposed_;
  partition::NodeOrder given_order_;
  std::optional<partition::NodeOrder> degree_order_;
  std::optional<Array<std::int64_t>> out_degrees_;
  std::optional<GraphStatistics> statistics_;
  std::map<std::pair<bool, graph::LayoutRequest>, graph::Layout> layouts_;
};

} // namespace tiga::runtime
