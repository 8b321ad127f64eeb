// One row at a time, with its state in registers. The lanes hold the elements of an item, or where
// that is one number and the order is free, several edges. Rows with one pattern and single numbers
// go in the lanes instead.

#include "base/numbers.hpp"
#include "kernels/tiled_function.hpp"

namespace tiga::kernels {
namespace {

using Field = KernelWriter::Field;
using State = KernelWriter::State;
using ir::ScalarOp;

/// A source's item is prefetched if it has at least three doubles. The processor overlaps the loads
/// of smaller ones by itself, since little work lies between them.
constexpr std::int64_t least_prefetched_bytes = 3 * sizeof(double);
constexpr std::int64_t most_prefetched_bytes = 2048;

/// A longer row is reduced in stretches. In one sum, a hub's late terms would be rounded away.
constexpr std::int64_t stretch_edges = 1024;

constexpr int edge_lanes = 8;
constexpr int row_lanes = 8;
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
        scan_(kernel.op().attributes.scan()), split_(is_split(traits.kind)),
        edges_in_lanes_(edges_in_lanes && !traits.has_origins), edges_(kernel, traits),
        last_slot_(loops_.add(kernel.integer(Word::edges), loops_.index(-1))),
        has_many_sources_(loops_.scalar(ScalarOp::less, {loops_.index(most_cached_sources),
                                                         kernel.integer(Word::owned_sources)})) {
    if (const std::optional<Tiling>& tiling = kernel.tiling()) {
      tile_ = std::make_unique<EdgeTile>(kernel, edges_, *tiling);
      tile_size_ = tiling->rows;
    }
  }

  void run() {
    if (split_ || !traits_.mixes_ghosts || tile_) {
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
    starts_ = loops_.advance(kernel_.pointer(Word::row_starts), part, 8);
    if (tile_) {
      tile_start_ = loops_.on_stack(8);
      loops_.store(tile_start_,
                   loops_.subtract(start_of(visit.first_row), loops_.index(tile_size_)));
    }
    if (!has_rows_in_lanes()) {
      return kernel_.for_rows(1, [&](Reg row, int) { reduce_row(row); });
    }
    const auto entry = [&](Word table, Reg index, int after) {
      return loops_.load_index(kernel_.pointer(table), loops_.add(index, loops_.index(after)), 8);
    };
    const Reg end = entry(Word::run_starts, visit.block, 1);
    loops_.loop(entry(Word::run_starts, visit.block, 0), end, 1, [&](Reg run) {
      constexpr int runs_ahead = 12;
      const Reg later =
          entry(Word::runs, loops_.least(loops_.add(run, loops_.index(runs_ahead)), end), 0);
      loops_.prefetch(loops_.advance(starts_, later, sizeof(std::int64_t)));
      loops_.prefetch(
          loops_.advance(kernel_.pointer(Word::patterns), later, sizeof(graph::Patterns::Row)));
      reduce_run(entry(Word::runs, run, 0), entry(Word::runs, run, 1));
    });
  }

  Reg start_of(Reg row) { return loops_.load_index(starts_, row, 8); }
  Reg end_of(Reg row) { return start_of(loops_.add(row, loops_.index(1))); }

  bool has_rows_in_lanes() const {
    const ir::Op& op = kernel_.op();
    return traits_.has_patterns && !edges_.may_read_ghosts() && !scan_ &&
           only_single_elements(kernel_.program(), op.regions) &&
           op.attributes.texts("edge_outputs").empty() &&
           !ir::contains(op.regions[0], ir::OpKind::edge_id);
  }

  void reduce_run(Reg first, Reg end) {
    const Reg begin = start_of(first);
    const Reg degree = loops_.subtract(end_of(first), begin);
    const Reg last_vector = loops_.subtract(end, loops_.index(row_lanes));
    // Unless a result is folded, the last vector can take some rows again.
    const bool repeats = std::ranges::none_of(ir::result_folds(kernel_.op()),
                                              [](const auto& fold) { return fold.has_value(); });
    const Reg whole =
        repeats ? end
                : loops_.subtract(end, loops_.remainder(loops_.subtract(end, first), row_lanes));
    const Reg has_vectors = loops_.scalar(
        ScalarOp::logical_and, {loops_.less(degree, loops_.index(stretch_edges)),
                                loops_.scalar(ScalarOp::less_equal, {first, last_vector})});
    const Reg tail = loops_.choose(has_vectors, whole, first);
    edges_.enter_row(first);
    loops_.loop(first, tail, row_lanes, [&](Reg next) {
      const Reg row = loops_.least(next, last_vector);
      const Reg further = loops_.subtract(row, first);
      const State state = kernel_.new_state(row_lanes);
      kernel_.store_state(state, kernel_.identity(), row_lanes);
      loops_.loop(begin, loops_.add(begin, degree), 1, [&](Reg slot) {
        const auto read = [&](const Field& field) {
          if (field.read.access == ir::Access::edge) {
            return read_in_run(field, slot, further, degree);
          }
          const bool is_row = field.read.access == ir::Access::row;
          return kernel_.item_at(field.data, field.type,
                                 is_row ? row : loops_.add(edges_.source_in(slot), further),
                                 row_lanes);
        };
        kernel_.combine_into(state, kernel_.send(read, slot), row_lanes);
      });
      kernel_.finish_row(row, kernel_.load_state(state, row_lanes), row_lanes);
    });
    loops_.loop(tail, end, 1, [&](Reg row) { reduce_row(row); });
  }

  /// An edge field, for the rows from `further` after the one that was entered.
  Item read_in_run(const Field& field, Reg slot, Reg further, Reg degree) {
    const Reg values = loops_.assemble(row_lanes, [&](int lane) {
      const Reg edge = edges_.edge_in_run(slot, loops_.add(further, loops_.index(lane)), degree);
      return loops_.load(loops_.advance(field.data, edge, field.type.item_bytes()),
                         field.type.dtype);
    });
    return ItemWriter::in_register(values, field.type);
  }

  void reduce_row(Reg row) {
    const KernelWriter::Visit& visit = kernel_.visit();
    const State state = kernel_.new_state(1);
    const State waiting = kernel_.state_at(kernel_.waiting_states(), row);
    const auto finish = [&] { kernel_.finish_row(row, kernel_.load_state(state)); };
    kernel_.store_state(state, kernel_.identity(row));
    if (split_) {
      loops_.when(visit.resumes, [&] { kernel_.store_state(state, kernel_.load_state(waiting)); });
    }
    edges_.enter_row(row);
    const Reg begin = start_of(row);
    const Reg end = end_of(row);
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
    kernel_.reduce_in_lanes(state, edge_lanes, [&](const State& lanes) {
      loops_.loop(begin, end, edge_lanes, [&](Reg slot) {
        if (!traits_.has_patterns) {
          loops_.when(has_many_sources_, [&] { prefetch_lanes(slot); });
        }
        const auto read = [&](const Field& field) { return read_lanes(field, row, slot); };
        kernel_.combine_into(lanes, kernel_.send(read, slot), edge_lanes);
      });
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
    if (traits_.has_patterns) {
      return;
    }
    const std::int64_t distance = tile_ ? tile_size_ : prefetch_distance(kernel_.fields());
    const Reg ahead = loops_.least(loops_.add(slot, loops_.index(distance)), last_slot_);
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

  /// Sends along the edges from `slot` on, which is one of `row`'s.
  void fill_tile(Reg row, Reg slot) {
    const Reg end_row = kernel_.visit().end_row;
    const Reg stop = loops_.least(loops_.add(slot, loops_.index(tile_size_)), start_of(end_row));
    loops_.loop(row, end_row, 1, [&](Reg other) {
      const Reg begin = loops_.scalar(ScalarOp::maximum, {start_of(other), slot});
      loops_.leave_if(loops_.scalar(ScalarOp::less_equal, {stop, begin}));
      edges_.enter_row(other);
      loops_.loop(begin, loops_.least(end_of(other), stop), 1,
                  [&](Reg each) { tile_->note(loops_.subtract(each, slot), other, each); });
    });
    tile_->send(loops_.subtract(stop, slot));
    loops_.store(tile_start_, slot);
  }

  void reduce_edge(const State& state, Reg row, Reg slot) {
    prefetch_ahead_of(slot);
    if (tile_) {
      const auto number = [&] {
        return loops_.subtract(slot, loops_.load(tile_start_, DType::int64));
      };
      loops_.unless(loops_.less(number(), loops_.index(tile_size_)), [&] { fill_tile(row, slot); });
      return kernel_.combine_into(state, tile_->messages(number()));
    }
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
  Reg starts_ = 0;
  std::unique_ptr<EdgeTile> tile_;
  std::int64_t tile_size_ = 0;
  Reg tile_start_ = 0; // where the first slot of the present tile is kept
};

} // namespace

void traverse_rows(KernelWriter& kernel, const graph::LayoutTraits& traits, bool edges_in_lanes) {
  RowTraversal(kernel, traits, edges_in_lanes).run();
}

} // namespace tiga::kernels
