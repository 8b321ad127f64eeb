#pragma once

#include "kernels/kernel_writer.hpp"

namespace tiga::kernels {

/// Finds the fields of the edge in a slot of a layout with RowTables.
class EdgeAddresses {
public:
  EdgeAddresses(KernelWriter& kernel, const graph::LayoutTraits& traits);

  /// For the code from here on, which serves visits that read no ghost.
  void assume_owned_sources() { mixed_ = false; }
  bool may_read_ghosts() const { return mixed_; }

  /// For the code from here on, whose slots are those of `row`.
  void enter_row(Reg row);

  Reg source_in(Reg slot);

  /// The edge's row in an edge field that is in the caller's order.
  Reg edge_in(Reg slot);

  /// The same for that step of the row that is `further` on, in a run of rows with `degree` edges.
  Reg edge_in_run(Reg slot, Reg further, Reg degree);

  /// Its row in those that the kernel is given.
  Reg field_row_in(Reg slot) { return traits_.fields_by_slot ? slot : edge_in(slot); }

  Reg at_source(const KernelWriter::Field& field, Reg source);

  /// Of the item of a field that is read at the edge or at its source.
  Reg address(const KernelWriter::Field& field, Reg slot);

private:
  Reg from_pattern(Word table, Reg slot);

  KernelWriter& kernel_;
  LoopWriter& loops_;
  graph::LayoutTraits traits_;
  bool mixed_; // each edge finds out whether its source is owned
  Reg sources_;
  Reg edge_ids_;
  Reg owned_sources_;
  std::map<Word, Reg> pattern_tables_;

  // Of the row that was entered, if it follows a pattern.
  Reg row_ = 0;
  Reg base_ = 0;
  Reg first_ = 0;
  Reg entry_less_slot_ = 0;
};

} // namespace tiga::kernels
