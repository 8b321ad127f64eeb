// One row at a time, with its state in registers. The lanes hold the elements of an item, or where
// that is one number and the order is free, several edges.

#include "base/numbers.hpp"
#include "kernels/edge_addresses.hpp"

namespace tiga::kernels {
namespace {

using Field = KernelWriter::Field;
using State = KernelWriter::State;
using ir::ScalarOp;

/// A source's item is prefetched if it has at least half a line. The processor overlaps the loads
/// of smaller ones by itself, since little work lies between them.
constexpr std::int64_t least_prefetched_bytes = cache_line / 2;
constexpr std::int64_t most_prefetched_bytes = 2048;

/// A longer row is reduced in stretches. In one sum, a hub's late terms would be rounded away.
constexpr std::int64_t stretch_edges = 1024;

constexpr int edge_lanes = 8;
constexpr std::int64_t most_cached_sources = 1 << 22;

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
  RowTraversal(KernelWriter& kernel, const graph::LayoutTraits& traits, bool edges_in_lanes)
      : kernel_(kernel), loops_(kernel.loops()), traits_(traits),
        scan_(kernel.op().attributes.scan()), split_(traits.kind != graph::LayoutKind::rows),
        edges_in_lanes_(edges_in_lanes), edges_(kernel, traits),
        last_slot_(loops_.add(kernel.integer(Word::edges), loops_.index(-1))),
        has_many_sources_(loops_.scalar(ScalarOp::less, {loops_.index(most_cached_sources),
                                                         kernel.integer(Word::owned_sources)})) {}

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
    const State state = kernel_.new_state(1);
    kernel_.for_rows(1, [&](Reg row, int) {
      const State waiting = kernel_.state_at(kernel_.waiting_states(), row);
      const auto finish = [&] { kernel_.finish_row(row, kernel_.load_state(state)); };
      kernel_.store_state(state, kernel_.identity(row));
      if (split_) {
        loops_.when(visit.resumes,
                    [&] { kernel_.store_state(state, kernel_.load_state(waiting)); });
      }
      const Reg begin = loops_.load_index(starts, row, 8);
      const Reg end = loops_.load_index(starts, loops_.add(row, loops_.index(1)), 8);
      if (splits_rows(kernel_.op())) {
        reduce_in_stretches(state, row, begin, end);
      } else {
        reduce_in_order(state, row, begin, end);
      }
      if (split_) {
        loops_.when(visit.finishes, finish);
        loops_.unless(visit.finishes,
                      [&] { kernel_.store_state(waiting, kernel_.load_state(state)); });
      } else {
        finish();
      }
    });
  }

  void reduce_in_order(const State& state, Reg row, Reg begin, Reg end) {
    loops_.loop(begin, end, 1, [&](Reg slot) {
      if (scan_ == Direction::backward) {
        slot = loops_.subtract(loops_.add(loops_.add(begin, end), loops_.index(-1)), slot);
      }
      reduce_edge(state, row, slot);
    });
  }

  void reduce_in_stretches(const State& state, Reg row, Reg begin, Reg end) {
    const State total = kernel_.new_state(1);
    const auto is_less = [&](Reg left, Reg right) {
      return loops_.scalar(ScalarOp::less, {left, right});
    };
    const Reg is_long = is_less(loops_.add(begin, loops_.index(stretch_edges)), end);
    loops_.when(is_long, [&] { kernel_.store_state(total, kernel_.identity()); });
    loops_.loop(begin, end, stretch_edges, [&](Reg first) {
      const Reg stop =
          loops_.scalar(ScalarOp::minimum, {loops_.add(first, loops_.index(stretch_edges)), end});
      Reg tail = first;
      if (edges_in_lanes_) {
        const Reg vectors = loops_.divide(loops_.subtract(stop, first), edge_lanes);
        tail = loops_.add(first, loops_.scale(vectors, edge_lanes));
        loops_.when(is_less(first, tail), [&] { reduce_in_lanes(state, row, first, tail); });
      }
      reduce_in_order(state, row, tail, stop);
      loops_.when(is_long, [&] {
        kernel_.combine_into(total, kernel_.load_state(state));
        kernel_.store_state(state, kernel_.identity());
      });
    });
    loops_.when(is_long, [&] { kernel_.store_state(state, kernel_.load_state(total)); });
  }

  Item read_lanes(const Field& field, Reg row, Reg slot) {
    if (field.read.access == ir::Access::row) {
      return kernel_.item_at(field.data, field.type, row);
    }
    if (field.read.access == ir::Access::edge &&
        (traits_.fields_by_slot || traits_.edge_id_bytes == 0)) {
      return kernel_.item_at(field.data, field.type, slot, edge_lanes);
    }
    const Reg gathered = loops_.assemble(edge_lanes, [&](int lane) {
      return loops_.load(edges_.address(field, loops_.add(slot, loops_.index(lane))),
                         field.type.dtype);
    });
    return ItemWriter::in_register(gathered, field.type);
  }

  void prefetch_lanes(Reg slot) {
    constexpr std::int64_t distance = 64;
    const Reg first =
        loops_.scalar(ScalarOp::minimum, {loops_.add(slot, loops_.index(distance)),
                                          loops_.add(last_slot_, loops_.index(1 - edge_lanes))});
    for (const Field& field : kernel_.fields()) {
      for (int lane = 0; field.read.access == ir::Access::source && lane < edge_lanes; ++lane) {
        loops_.prefetch(edges_.address(field, loops_.add(first, loops_.index(lane))));
      }
    }
  }

  void reduce_in_lanes(const State& state, Reg row, Reg begin, Reg end) {
    const State lanes = kernel_.new_state(edge_lanes);
    kernel_.store_state(lanes, kernel_.identity(), edge_lanes);
    loops_.loop(begin, end, edge_lanes, [&](Reg slot) {
      loops_.when(has_many_sources_, [&] { prefetch_lanes(slot); });
      const auto read = [&](const Field& field) { return read_lanes(field, row, slot); };
      kernel_.combine_into(lanes, kernel_.send(read, slot), edge_lanes);
    });
    for (int half = edge_lanes / 2; half > 0; half /= 2) {
      kernel_.combine_into(
          lanes, kernel_.load_state(kernel_.state_at(lanes, loops_.index(half)), half), half);
    }
    kernel_.combine_into(state, kernel_.load_state(lanes));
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

  void reduce_edge(const State& state, Reg row, Reg slot) {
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
  bool edges_in_lanes_;
  EdgeAddresses edges_;
  Reg last_slot_;
  Reg has_many_sources_;
};

} // namespace

void traverse_rows(KernelWriter& kernel, const graph::LayoutTraits& traits, bool edges_in_lanes) {
  RowTraversal(kernel, traits, edges_in_lanes).run();
}

} // namespace tiga::kernels
