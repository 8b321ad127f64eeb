#include "kernels/kernel.hpp"

#include "kernels/kernel_writer.hpp"

namespace tiga::kernels {

Interface interface_of(const ir::Program& program, const ir::Op& op) {
  Interface interface;
  if (op.kind == ir::OpKind::apply) {
    for (const ir::ValueId value : op.region(ir::ApplyRegion::identity).yielded) {
      interface.states.push_back(program.tensor(value));
    }
  }
  interface.shape = {ir::reads_of(program, op).size(), op.results.size(), interface.states.size()};
  const auto folds = ir::result_folds(op);
  for (std::size_t result = 0; result < folds.size(); ++result) {
    if (const std::optional<Fold> fold = folds[result]) {
      interface.folded.push_back({result, *fold, program.tensor(op.results[result])});
    }
  }
  return interface;
}

graph::LayoutKind choose_layout(const ir::Program& program, const ir::Op& apply, bool repeated) {
  if (apply.attributes.order() != Order::free || !apply.attributes.texts("edge_outputs").empty() ||
      ir::contains(apply.region(ir::ApplyRegion::edge), ir::OpKind::edge_id)) {
    return graph::LayoutKind::rows;
  }
  // Slices put rows in the lanes of a vector. A wide item fills the lanes by itself.
  const auto reducing = std::span(apply.regions).first(std::size_t(ir::ApplyRegion::finalize));
  return repeated && only_single_elements(program, reducing) ? graph::LayoutKind::sliced
                                                             : graph::LayoutKind::split_rows;
}

LoopFunction lower(const ir::Program& program, const ir::Op& op,
                   const graph::LayoutTraits& traits) {
  KernelWriter kernel(program, op);
  if (op.kind == ir::OpKind::map) {
    kernel.finish_rows([](Reg, int) { return Items(); });
  } else if (traits.kind == graph::LayoutKind::sliced) {
    traverse_slices(kernel);
  } else {
    traverse_rows(kernel, traits, choose_layout(program, op, true) == graph::LayoutKind::sliced);
  }
  return std::move(kernel).finish();
}

bool splits_rows(const ir::Op& apply) {
  return apply.attributes.order() != Order::strict && !apply.attributes.scan();
}

LoopFunction lower_for_gpu(const ir::Program& program, const ir::Op& op,
                           const graph::LayoutTraits& traits) {
  KernelWriter kernel(program, op, team_for(program, op));
  if (op.kind == ir::OpKind::map) {
    kernel.finish_rows([](Reg, int) { return Items(); });
  } else {
    traverse_pieces(kernel, traits);
  }
  return std::move(kernel).finish();
}

} // namespace tiga::kernels
