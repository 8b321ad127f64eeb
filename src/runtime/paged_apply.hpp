#pragma once

#include "runtime/apply_steps.hpp"
#include "runtime/paging.hpp"

namespace tiga::runtime {

/// An apply over a graph on disk.
///
/// On one rank, source fields that fit in memory are read in place, and larger ones in blocks if
/// the order is free. Otherwise each page gathers the rows of its own sources first. Over a
/// transposed relation those are the rows of the kernel, and their states are folded back into the
/// result.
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
    Inputs sources = {};             ///< Fields that are whole in memory.
    std::vector<Buffer> states = {}; ///< Those of a row that has several pages.
  };

  const Buffer& array_of(const ir::Read& read) const;
  std::size_t item_bytes(const ir::Read& read) const;
  bool is_gathered(const ir::Read& read) const;
  void choose_numbering(Pass& pass);
  PageCosts costs_of(const PartialResults& results) const;
  void fill_with_identities(const PartialResults& results) const;
  Inputs inputs_of(const graph::Page& page, const Pass& pass, PageHalo* halo) const;
  /// Negative for rows or edges that are scattered.
  std::pair<std::int64_t, std::int64_t> first_row_and_edge(const graph::Page& page) const;
  std::vector<Buffer> compute(const graph::Page& page, const Routine& routine, Pass& pass,
                              PageHalo* halo);
  void run_page(const graph::Page& page, const Routine& routine, Pass& pass, PageHalo* halo);
  void continue_row(const graph::Page& page, Pass& pass, const Inputs& inputs,
                    std::vector<Buffer> parts);
  std::int64_t run_in_blocks(Pass& pass);
  void load_sources(Pass& pass, std::int64_t first, std::int64_t count) const;
  void finish_rows(Pass& pass, const ApplySteps& steps, const std::vector<Buffer>& states,
                   std::int64_t first_row, std::int64_t rows) const;

  Place place_;
  const ir::Op& op_;
  Arrays arrays_;
  Device device_;
  std::vector<ir::Read> reads_;
  std::size_t edge_outputs_;
  bool has_positions_;
  IndexArray source_order_;                // once it has been read
  std::optional<ApplySteps> of_long_rows_; // these are compiled if they are needed
  std::optional<ApplySteps> of_blocks_;
};

} // namespace tiga::runtime
