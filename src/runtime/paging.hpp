#pragma once

// Kernels over what is on disk. They are the usual kernels, launched once for each page.

#include "graph/pages.hpp"
#include "runtime/page_halo.hpp"
#include "runtime/plan.hpp"

namespace tiga::runtime {

/// What a page takes in memory, for each of its parts.
struct PageCosts {
  std::size_t row = 0;
  std::size_t edge = 0;
  std::size_t source = 0; ///< Under the `own` numbering.
};

/// Fills in the sizes of `request`, so that its pages fit the room that the budget has. Returns how
/// many of them would fit at once.
std::int64_t size_pages(graph::PageRequest& request, const PageCosts& costs,
                        const PageOptions& options, Device device);

/// The same for the `block` numbering, with the size of a block of sources. Returns the rows of a
/// block of states, each of which has `state_bytes`.
std::int64_t size_blocks(graph::PageRequest& request, const PageCosts& costs,
                         std::size_t state_bytes, const PageOptions& options, Device device);

/// Collective. Runs `use` on each page, and on empty ones while other ranks have more. Returns how
/// many this rank had.
std::int64_t for_each_page(comm::Communicator& comm, const graph::StoredRows& stored,
                           const graph::PageRequest& request, Trace& trace,
                           FunctionRef<void(const graph::Page&)> use);

/// Collective. How many edges read each of this rank's sources, as int64.
Buffer count_out_degrees(comm::Communicator& comm, const partition::LocalGraph& graph,
                         const graph::StoredRows& stored);

/// The whole arrays of an operation.
struct Arrays {
  std::vector<const Buffer*> inputs; ///< In the order of ir::reads_of.
  std::vector<const Buffer*> results;
};

/// The results of an operation that runs in parts.
class PartialResults {
public:
  PartialResults(const ir::Program& program, const ir::Op& op, const Arrays& arrays, Device device);

  /// Room on the device for a part of result `index`: `count` rows from `first`, or a fold.
  /// A negative `first` is for rows that are scattered.
  Buffer open(std::size_t index, std::int64_t first, std::int64_t count) const;

  /// Takes in that part. With `scattered`, those are its rows.
  void close(std::size_t index, std::int64_t first, const Buffer& part,
             const IndexArray& scattered = {});

  const ir::TensorType& type(std::size_t index) const { return *types_[index]; }
  bool is_folded(std::size_t index) const { return folds_[index].has_value(); }

private:
  const Arrays& arrays_;
  Device device_;
  std::vector<const ir::TensorType*> types_;
  std::vector<std::optional<Fold>> folds_;
  std::vector<bool> begun_;
};

/// Binds a routine and runs both its phases. `first_edge` is the position, as the layout's edge ids
/// count it, of the first row that the edge fields and outputs have.
void launch_once(const ir::Program& program, const ir::Op& op, const Routine& routine,
                 std::int64_t rows, const graph::Layout* layout, std::int64_t first_edge,
                 FunctionRef<Buffer(const ir::Read&)> input, std::span<const Buffer> results);

/// A map, or a tensor operation, some of whose arrays are on disk.
void run_in_windows(const ir::Program& program, const ir::Op& op, const Routine& routine,
                    std::int64_t rows, const Arrays& arrays, Device device);

} // namespace tiga::runtime
