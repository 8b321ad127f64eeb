#include "kernels/kernel.hpp"

#include "kernels/kernel_writer.hpp"

namespace tiga::kernels {

std::vector<ir::TensorType> state_types(const ir::Program& program, const ir::Op& op) {
  std::vector<ir::TensorType> types;
  if (op.kind == ir::OpKind::apply) {
    for (const ir::ValueId value : op.region(ir::ApplyRegion::identity).yielded) {
      types.push_back(program.tensor(value));
    }
  }
  return types;
}

TableShape table_shape(const ir::Program& program, const ir::Op& op) {
  return {ir::reads_of(program, op).size(), op.results.size(), state_types(program, op).size()};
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
    traverse_rows(kernel, traits);
  }
  return std::move(kernel).finish();
}

} // namespace tiga::kernels
