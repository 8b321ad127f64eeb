#pragma once

#include "kernels/kernel_writer.hpp"

namespace tiga::kernels {

/// Finds the fields of the edge in a slot of a layout with RowTables.
class EdgeAddresses {
public:
  EdgeAddresses(KernelWriter& kernel, const graph::LayoutTraits& traits);

  /// For the code from here on, which serves visits that read no ghost.
  void assume_owned_sources() { mixed_ = false; }

  /// The edge's row in an edge field that is in the caller's order.
  Reg edge_in(Reg slot);

  /// Of the item of a field that is read at the edge or at its source.
  Reg address(const KernelWriter::Field& field, Reg slot);

private:
  KernelWriter& kernel_;
  LoopWriter& loops_;
  graph::LayoutTraits traits_;
  bool mixed_; // each edge finds out whether its source is owned
  Reg sources_;
  Reg edge_ids_;
  Reg owned_sources_;
};

} // namespace tiga::kernels
