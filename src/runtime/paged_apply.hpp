#pragma once

#include "passes/passes.hpp"
#include "runtime/paging.hpp"

namespace tiga::runtime {

/// An apply over a graph on disk.
///
/// On one rank, source fields that fit in memory are read in place. Otherwise each page gathers the
/// rows of its own sources first. Over a transposed relation those are the rows of the kernel, and
/// their states are folded back into the result.
class PagedApply {
public:
  struct Place {
    const Environment& environment;
    const Executor& executor;
    const ir::Program& program;
    const partition::LocalGraph& graph;
    const graph::StoredRows& stored;
    bool transposed;
    PageOptions options;
    std::uint64_t signature;
  };

  PagedApply(const Place& place, const ir::Op& op, Arrays arrays);

  /// Of the routine that run() takes.
  static graph::LayoutTraits traits_for(const ir::Op& op, bool transposed);

  /// Collective.
  void run(const Routine& routine, Statistics& statistics);

private:
  /// The state of one run.
  struct Pass {
    PartialResults results;
    graph::PageRequest request = {};
    std::map<ir::Read, Buffer> sources = {};    ///< Fields that are whole in memory.
    std::map<ir::ValueId, Buffer> carried = {}; ///< The state of a row that has several pages.
  };

  /// The kernels for a row that has several pages. They are compiled if there is one.
  struct LongRows {
    passes::Continued steps;
    std::vector<std::unique_ptr<Routine>> routines = {};
  };

  const Buffer& array_of(const ir::Read& read) const;
  std::size_t item_bytes(const ir::Read& read) const;
  bool is_gathered(const ir::Read& read) const;
  void choose_numbering(Pass& pass);
  void size(graph::PageRequest& request, const PartialResults& results) const;
  void fill_with_identities(const PartialResults& results) const;
  std::map<ir::Read, Buffer> inputs_of(const graph::Page& page, const Pass& pass,
                                       PageHalo* halo) const;
  void run_page(const graph::Page& page, const Routine& routine, Pass& pass, PageHalo* halo);
  void continue_row(const graph::Page& page, Pass& pass, const std::map<ir::Read, Buffer>& inputs,
                    std::vector<Buffer> parts);

  Place place_;
  const ir::Op& op_;
  Arrays arrays_;
  Device device_;
  std::vector<ir::Read> reads_;
  std::size_t edge_outputs_;
  bool has_positions_;
  IndexArray source_order_; // once it has been read
  std::optional<LongRows> long_rows_;
};

} // namespace tiga::runtime
