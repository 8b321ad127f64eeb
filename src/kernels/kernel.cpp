#include "kernels/kernel.hpp"

#include "device/kernel.hpp"
#include "ir/products.hpp"
#include "kernels/tiled_function.hpp"

namespace tiga::kernels {
namespace {

/// The function with the first of the `tilings` that needs at most `bytes`, or else with the last.
LoopFunction first_that_fits(const std::vector<Tiling>& tilings, std::size_t bytes,
                             FunctionRef<LoopFunction(std::optional<Tiling>)> write) {
  LoopFunction function;
  for (const Tiling& tiling : tilings) {
    function = write(tiling);
    if ((tiling.machine.is_gpu() ? function.block_bytes : function.scratch_bytes) <= bytes) {
      break;
    }
  }
  return function;
}

/// Writes the kernel, if it is of a kind that both devices write alike.
bool write_common(KernelWriter& kernel, const graph::LayoutTraits& traits) {
  const std::optional<Tiling>& tiling = kernel.tiling();
  if (kernel.op().kind == ir::OpKind::map) {
    tiling ? map_in_tiles(kernel, *tiling) : kernel.finish_rows([](Reg, int) { return Items(); });
    return true;
  }
  if (tiling && traits.kind == graph::LayoutKind::tiles) {
    traverse_tiles(kernel, *tiling);
    return true;
  }
  return false;
}

} // namespace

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

LoopFunction lower(const ir::Program& program, const ir::Op& op, const graph::LayoutTraits& traits,
                   int vector_bytes) {
  const Machine machine{1, vector_bytes};
  const auto write = [&](std::optional<Tiling> tiling) {
    KernelWriter kernel(program, op, {}, tiling);
    if (traits.kind == graph::LayoutKind::sliced) {
      traverse_slices(kernel);
    } else if (!write_common(kernel, traits)) {
      traverse_rows(kernel, traits, choose_layout(program, op, true) == graph::LayoutKind::sliced);
    }
    return std::move(kernel).finish();
  };
  if (traits.kind == graph::LayoutKind::tiles) {
    return write(Tiling{machine, graph::tile_rows, 32});
  }
  constexpr std::size_t cached_bytes = 48 << 10;
  return ir::has_matrix_products(program, op)
             ? first_that_fits({{machine, 64}, {machine, 32}}, cached_bytes, write)
             : write({});
}

bool splits_rows(const ir::Op& apply) {
  return apply.attributes.order() != Order::strict && !apply.attributes.scan();
}

LoopFunction lower_for_gpu(const ir::Program& program, const ir::Op& op,
                           const graph::LayoutTraits& traits) {
  const Machine machine{device::block_threads, 16};
  const auto write = [&](std::optional<Tiling> tiling) {
    const std::size_t tiled =
        op.kind == ir::OpKind::map ? 1 : std::size_t(ir::ApplyRegion::identity);
    KernelWriter kernel(
        program, op, team_for(program, std::span(op.regions).subspan(tiling ? tiled : 0)), tiling);
    if (!write_common(kernel, traits)) {
      traverse_pieces(kernel, traits);
    }
    return std::move(kernel).finish();
  };
  // Several blocks should fit the shared memory of one multiprocessor.
  if (traits.kind == graph::LayoutKind::tiles) {
    return first_that_fits(
        {{machine, 64, 32}, {machine, 32, 32}, {machine, 32, 16}, {machine, 16, 16}}, 99 << 10,
        write);
  }
  if (ir::has_matrix_products(program, op) && (op.kind == ir::OpKind::map || splits_rows(op))) {
    return first_that_fits({{machine, 256}, {machine, 128}, {machine, 64}, {machine, 32}}, 56 << 10,
                           write);
  }
  return write({});
}

} // namespace tiga::kernels
