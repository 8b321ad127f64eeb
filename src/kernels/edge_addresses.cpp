#include "kernels/edge_addresses.hpp"

namespace tiga::kernels {

EdgeAddresses::EdgeAddresses(KernelWriter& kernel, const graph::LayoutTraits& traits)
    : kernel_(kernel), loops_(kernel.loops()), traits_(traits), mixed_(traits.mixes_ghosts),
      sources_(kernel.pointer(Word::sources)), edge_ids_(kernel.pointer(Word::edge_ids)),
      owned_sources_(kernel.integer(Word::owned_sources)) {}

Reg EdgeAddresses::edge_in(Reg slot) {
  return traits_.edge_id_bytes == 0 ? slot
                                    : loops_.load_index(edge_ids_, slot, traits_.edge_id_bytes);
}

Reg EdgeAddresses::address(const KernelWriter::Field& field, Reg slot) {
  if (field.read.access == ir::Access::edge) {
    return loops_.advance(field.data, traits_.fields_by_slot ? slot : edge_in(slot),
                          field.type.item_bytes());
  }
  Reg source = loops_.load_index(sources_, slot, 4);
  Reg array = field.data;
  if (mixed_) {
    const Reg owned = loops_.scalar(ir::ScalarOp::less, {source, owned_sources_});
    array = loops_.choose(owned, field.data, field.ghosts);
    source = loops_.choose(owned, source, loops_.subtract(source, owned_sources_));
  } else if (traits_.kind != graph::LayoutKind::rows) {
    array = loops_.choose(kernel_.visit().resumes, field.ghosts, field.data);
  }
  return loops_.advance(array, source, field.type.item_bytes());
}

} // namespace tiga::kernels
