// One row at a time, with its state in registers and the item's elements in the lanes.

#include "kernels/kernel_writer.hpp"

namespace tiga::kernels {
namespace {

using Field = KernelWriter::Field;
using ir::ScalarOp;

constexpr std::int64_t prefetch_distance = 12; // edges
constexpr std::int64_t most_prefetched_bytes = 512;

class RowTraversal {
public:
  RowTraversal(KernelWriter& kernel, const graph::Layout& layout)
      : kernel_(kernel), loops_(kernel.loops()), split_(layout.kind != graph::LayoutKind::rows),
        mixed_(!split_ && layout.has_ghosts), sources_(kernel.pointer(Word::sources)),
        owned_sources_(kernel.integer(Word::owned_sources)),
        last_slot_(loops_.add(kernel.integer(Word::edges), loops_.index(-1))) {}

  void run() {
    const KernelWriter::Visit& visit = kernel_.visit();
    const Reg part = loops_.choose(visit.resumes, kernel_.integer(Word::rows), loops_.index(0));
    const Reg starts = loops_.advance(kernel_.pointer(Word::row_starts), part, 8);
    const KernelWriter::State state = kernel_.new_state(1);
    kernel_.for_rows(1, [&](Reg row, int) {
      const KernelWriter::State waiting = kernel_.state_at(kernel_.waiting_states(), row);
      const auto finish = [&] { kernel_.finish_row(row, kernel_.load_state(state)); };
      kernel_.store_state(state, kernel_.identity());
      if (split_) {
        loops_.when(visit.resumes,
                    [&] { kernel_.store_state(state, kernel_.load_state(waiting)); });
      }
      const Reg begin = loops_.load_index(starts, row, 8);
      const Reg end = loops_.load_index(starts, loops_.add(row, loops_.index(1)), 8);
      loops_.loop(begin, end, 1, [&](Reg slot) { reduce_edge(state, row, slot); });
      if (split_) {
        loops_.when(visit.finishes, finish);
        loops_.unless(visit.finishes,
                      [&] { kernel_.store_state(waiting, kernel_.load_state(state)); });
      } else {
        finish();
      }
    });
  }

private:
  Reg source_address(const Field& field, Reg slot) {
    Reg source = loops_.load_index(sources_, slot, 4);
    Reg array = field.data;
    if (split_) {
      array = loops_.choose(kernel_.visit().resumes, field.ghosts, field.data);
    } else if (mixed_) {
      const Reg owned = loops_.scalar(ScalarOp::less, {source, owned_sources_});
      array = loops_.choose(owned, field.data, field.ghosts);
      source =
          loops_.choose(owned, source, loops_.scalar(ScalarOp::subtract, {source, owned_sources_}));
    }
    return loops_.advance(array, source, field.type.item_bytes());
  }

  void prefetch_sources(Reg slot) {
    const Reg ahead = loops_.scalar(
        ScalarOp::minimum, {loops_.add(slot, loops_.index(prefetch_distance)), last_slot_});
    for (const Field& field : kernel_.fields()) {
      if (field.read.access != ir::Access::source || field.type.item_size() == 1) {
        continue;
      }
      const Reg item = source_address(field, ahead);
      const auto bytes = std::min<std::int64_t>(field.type.item_bytes(), most_prefetched_bytes);
      for (std::int64_t offset = 0; offset < bytes; offset += cache_line) {
        loops_.prefetch(loops_.advance(item, offset));
      }
    }
  }

  void reduce_edge(const KernelWriter::State& state, Reg row, Reg slot) {
    prefetch_sources(slot);
    const auto read = [&](const Field& field) {
      if (field.read.access == ir::Access::source) {
        return kernel_.items().at(source_address(field, slot), field.type);
      }
      return kernel_.item_at(field.data, field.type,
                             field.read.access == ir::Access::row ? row : slot);
    };
    kernel_.combine_into(state, kernel_.send(read, slot));
  }

  KernelWriter& kernel_;
  LoopWriter& loops_;
  bool split_;
  bool mixed_; // each edge finds out whether its source is owned
  Reg sources_;
  Reg owned_sources_;
  Reg last_slot_;
};

} // namespace

void traverse_rows(KernelWriter& kernel, const graph::Layout& layout) {
  RowTraversal(kernel, layout).run();
}

} // namespace tiga::kernels
