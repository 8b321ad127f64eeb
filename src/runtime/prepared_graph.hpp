#pragma once

#include <map>

#include "partition/degree_order.hpp"
#include "partition/local_graph.hpp"

namespace tiga::runtime {

/// Some rows, and the layouts that have been built from them so far.
class Layouts {
public:
  explicit Layouts(graph::Csr csr) : csr_(std::move(csr)) {}

  const graph::Csr& csr() const { return csr_; }

  /// Every `renumbering` that moves anything must be the same one.
  const graph::Layout& get(const graph::Renumbering& renumbering, graph::LayoutKind kind,
                           bool with_edge_ids, std::int64_t early_ghosts);

private:
  graph::Csr csr_;
  std::map<std::pair<bool, graph::LayoutRequest>, graph::Layout> built_;
};

/// A rank's edges with their ends swapped. Their sources are all its own. Other ranks have further
/// edges of its `owned` rows, among their `ghosts`.
struct LocalTranspose {
  Layouts owned;
  Layouts ghosts;
};

/// A rank's part of a graph, and what has been derived from it for programs so far. Deriving is
/// collective, so every rank asks for the same things in the same order.
class PreparedGraph {
public:
  /// Collective.
  PreparedGraph(comm::Communicator& comm, partition::LocalGraph local);

  const partition::LocalGraph& local() const { return local_; }

  /// Equal on all ranks, and to no other graph's.
  std::uint64_t key() const { return key_; }

  Layouts& layouts() { return layouts_; }
  LocalTranspose& transpose();

  /// As int64. Those of a paged graph may be on disk.
  Buffer in_degrees() const;
  const Buffer& out_degrees();

  /// The order of the nodes for a program. Only one that `repeats` earns back a renumbering.
  const partition::NodeOrder& node_order(bool repeats);

private:
  /// Whether sources lie far from their rows, and a few of them have most of the edges.
  bool is_skewed();

  comm::Communicator& comm_;
  partition::LocalGraph local_;
  std::uint64_t key_;
  Layouts layouts_;
  std::optional<LocalTranspose> transpose_;
  partition::NodeOrder given_order_;
  std::optional<partition::NodeOrder> degree_order_;
  std::optional<Buffer> out_degrees_;
  std::optional<bool> skewed_;
};

} // namespace tiga::runtime
