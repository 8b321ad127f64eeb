// One row at a time, with its state in registers and the item's elements in the lanes.

#include "base/numbers.hpp"
#include "kernels/edge_addresses.hpp"

namespace tiga::kernels {
namespace {

using Field = KernelWriter::Field;
using ir::ScalarOp;

/// A source's item is prefetched if it has at least half a line. The processor overlaps the loads
/// of smaller ones by itself, since little work lies between them.
constexpr std::int64_t least_prefetched_bytes = cache_line / 2;
constexpr std::int64_t most_prefetched_bytes = 2048;

/// How many edges ahead to prefetch: far enough to hide memory, and so that it all stays in L1.
std::int64_t prefetch_distance(const std::vector<Field>& fields) {
  constexpr std::int64_t bytes_in_flight = 24 << 10;
  std::int64_t bytes_per_edge = cache_line;
  for (const Field& field : fields) {
    if (field.read.access == ir::Access::source) {
      bytes_per_edge += round_up<std::int64_t>(field.type.item_bytes(), cache_line);
    }
  }
  return std::max<std::int64_t>(bytes_in_flight / bytes_per_edge, 8);
}

class RowTraversal {
public:
  RowTraversal(KernelWriter& kernel, const graph::LayoutTraits& traits)
      : kernel_(kernel), loops_(kernel.loops()), traits_(traits),
        scan_(kernel.op().attributes.scan()), split_(traits.kind != graph::LayoutKind::rows),
        edges_(kernel, traits),
        last_slot_(loops_.add(kernel.integer(Word::edges), loops_.index(-1))) {}

  void run() {
    if (split_ || !traits_.mixes_ghosts) {
      return reduce_rows();
    }
    // Most blocks of a mesh read no ghost, and their edges need not ask.
    loops_.when(kernel_.visit().resumes, [&] { reduce_rows(); });
    edges_.assume_owned_sources();
    loops_.unless(kernel_.visit().resumes, [&] { reduce_rows(); });
  }

private:
  void reduce_rows() {
    const KernelWriter::Visit& visit = kernel_.visit();
    const Reg first = loops_.index(0);
    const Reg part =
        split_ ? loops_.choose(visit.resumes, kernel_.integer(Word::rows), first) : first;
    const Reg starts = loops_.advance(kernel_.pointer(Word::row_starts), part, 8);
    const KernelWriter::State state = kernel_.new_state(1);
    kernel_.for_rows(1, [&](Reg row, int) {
      const KernelWriter::State waiting = kernel_.state_at(kernel_.waiting_states(), row);
      const auto finish = [&] { kernel_.finish_row(row, kernel_.load_state(state)); };
      kernel_.store_state(state, kernel_.identity(row));
      if (split_) {
        loops_.when(visit.resumes,
                    [&] { kernel_.store_state(state, kernel_.load_state(waiting)); });
      }
      const Reg begin = loops_.load_index(starts, row, 8);
      const Reg end = loops_.load_index(starts, loops_.add(row, loops_.index(1)), 8);
      loops_.loop(begin, end, 1, [&](Reg slot) {
        if (scan_ == Direction::backward) {
          slot = loops_.scalar(ScalarOp::subtract,
                               {loops_.add(loops_.add(begin, end), loops_.index(-1)), slot});
        }
        reduce_edge(state, row, slot);
      });
      if (split_) {
        loops_.when(visit.finishes, finish);
        loops_.unless(visit.finishes,
                      [&] { kernel_.store_state(waiting, kernel_.load_state(state)); });
      } else {
        finish();
      }
    });
  }

  void prefetch_item(Reg item, const ir::TensorType& type) {
    const auto bytes = std::min<std::int64_t>(type.item_bytes(), most_prefetched_bytes);
    for (std::int64_t offset = 0; offset < bytes; offset += cache_line) {
      loops_.prefetch(loops_.advance(item, offset));
    }
  }

  /// Prefetches what a later edge reads and writes out of order.
  void prefetch_ahead_of(Reg slot) {
    const Reg ahead = loops_.scalar(
        ScalarOp::minimum,
        {loops_.add(slot, loops_.index(prefetch_distance(kernel_.fields()))), last_slot_});
    const bool scattered_edges = traits_.edge_id_bytes != 0;
    for (const Field& field : kernel_.fields()) {
      const bool is_wide_source = field.read.access == ir::Access::source &&
                                  field.type.item_bytes() >= least_prefetched_bytes;
      if (is_wide_source ||
          (field.read.access == ir::Access::edge && scattered_edges && !traits_.fields_by_slot)) {
        prefetch_item(edges_.address(field, ahead), field.type);
      }
    }
    if (scattered_edges) {
      kernel_.prefetch_edge_outputs(edges_.edge_in(ahead));
    }
  }

  void reduce_edge(const KernelWriter::State& state, Reg row, Reg slot) {
    prefetch_ahead_of(slot);
    const auto read = [&](const Field& field) {
      if (field.read.access == ir::Access::row) {
        return kernel_.item_at(field.data, field.type, row);
      }
      return kernel_.items().at(edges_.address(field, slot), field.type);
    };
    kernel_.reduce_edge(state, read, edges_.edge_in(slot));
  }

  KernelWriter& kernel_;
  LoopWriter& loops_;
  graph::LayoutTraits traits_;
  std::optional<Direction> scan_;
  bool split_;
  EdgeAddresses edges_;
  Reg last_slot_;
};

} // namespace

void traverse_rows(KernelWriter& kernel, const graph::LayoutTraits& traits) {
  RowTraversal(kernel, traits).run();
}

} // namespace tiga::kernels
