#include "kernels/edge_addresses.hpp"

namespace tiga::kernels {

EdgeAddresses::EdgeAddresses(KernelWriter& kernel, const graph::LayoutTraits& traits)
    : kernel_(kernel), loops_(kernel.loops()), traits_(traits), mixed_(traits.mixes_ghosts),
      sources_(kernel.pointer(Word::sources)), edge_ids_(kernel.pointer(Word::edge_ids)),
      owned_sources_(kernel.integer(Word::owned_sources)) {
  for (const Word word :
       {Word::row_starts, Word::patterns, Word::offsets, Word::origins, Word::places}) {
    if (traits.has_patterns) {
      pattern_tables_[word] = kernel.pointer(word);
    }
  }
}

void EdgeAddresses::enter_row(Reg row) {
  if (traits_.has_patterns) {
    const Reg record =
        loops_.advance(pattern_tables_[Word::patterns], row, sizeof(graph::Patterns::Row));
    row_ = loops_.cast(row, DType::int64);
    base_ = loops_.load_index(record, loops_.index(0), 4);
    first_ = loops_.load_index(record, loops_.index(1), 4);
    entry_less_slot_ =
        loops_.subtract(first_, loops_.load_index(pattern_tables_[Word::row_starts], row, 8));
  }
}

Reg EdgeAddresses::from_pattern(Word table, Reg slot) {
  const Reg entry = loops_.advance(pattern_tables_[table], loops_.add(slot, entry_less_slot_), 4);
  return loops_.cast(loops_.load(entry, DType::int32), DType::int64);
}

Reg EdgeAddresses::source_in(Reg slot) {
  return traits_.has_patterns ? loops_.add(base_, from_pattern(Word::offsets, slot))
                              : loops_.load_index(sources_, slot, 4);
}

Reg EdgeAddresses::edge_in(Reg slot) {
  if (traits_.has_origins) {
    const Reg is_range = loops_.scalar(ir::ScalarOp::equal, {first_, loops_.index(0)});
    return loops_.add(loops_.load_index(pattern_tables_[Word::origins], source_in(slot), 8),
                      loops_.choose(is_range, row_, from_pattern(Word::places, slot)));
  }
  return traits_.edge_id_bytes == 0 ? slot
                                    : loops_.load_index(edge_ids_, slot, traits_.edge_id_bytes);
}

Reg EdgeAddresses::edge_in_run(Reg slot, Reg further, Reg degree) {
  if (!traits_.has_origins) {
    return loops_.add(slot, loops_.scalar(ir::ScalarOp::multiply, {further, degree}));
  }
  const Reg source = loops_.add(source_in(slot), further);
  return loops_.add(loops_.load_index(pattern_tables_[Word::origins], source, 8),
                    from_pattern(Word::places, slot));
}

Reg EdgeAddresses::address(const KernelWriter::Field& field, Reg slot) {
  return field.read.access == ir::Access::edge
             ? loops_.advance(field.data, field_row_in(slot), field.type.item_bytes())
             : at_source(field, source_in(slot));
}

Reg EdgeAddresses::at_source(const KernelWriter::Field& field, Reg source) {
  Reg array = field.data;
  if (mixed_) {
    const Reg owned = loops_.scalar(ir::ScalarOp::less, {source, owned_sources_});
    array = loops_.choose(owned, field.data, field.ghosts);
    source = loops_.choose(owned, source, loops_.subtract(source, owned_sources_));
  } else if (is_split(traits_.kind)) {
    array = loops_.choose(kernel_.visit().resumes, field.ghosts, field.data);
  }
  return loops_.advance(array, source, field.type.item_bytes());
}

} // namespace tiga::kernels
