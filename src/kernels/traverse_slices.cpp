// Several rows at a time, one in each lane. A block keeps its rows' states in an array: each slice
// reduces its segments in registers and merges them there, and the rows are finished at the end.

#include <cstddef>

#include "kernels/kernel_writer.hpp"

namespace tiga::kernels {
namespace {

using Field = KernelWriter::Field;
using State = KernelWriter::State;
using graph::RunKind;
using graph::slice_lanes;
using ir::ScalarOp;

/// The processor's own prefetcher does not run far enough ahead to fill a core's bandwidth.
constexpr std::int64_t prefetch_slots = 512;

class SliceTraversal {
public:
  explicit SliceTraversal(KernelWriter& kernel)
      : kernel_(kernel), loops_(kernel.loops()), visit_(kernel.visit()),
        offsets_(kernel.pointer(Word::offsets)), segment_rows_(kernel.pointer(Word::segment_rows)),
        patterns_(kernel.pointer(Word::patterns)) {}

  void run() {
    choose_states();
    loops_.unless(visit_.resumes, [&] {
      kernel_.for_rows(slice_lanes, [&](Reg row, int lanes) {
        kernel_.store_state(state_of(row), kernel_.identity(), lanes);
      });
    });
    const Reg part =
        loops_.add(loops_.scale(visit_.block, 2), loops_.cast(visit_.resumes, DType::int64));
    const Reg starts = loops_.advance(kernel_.pointer(Word::run_starts), part, 8);
    const Reg runs = kernel_.pointer(Word::runs);
    const Reg begin = loops_.load_index(starts, loops_.index(0), 8);
    const Reg end = loops_.load_index(starts, loops_.index(1), 8);
    loops_.loop(begin, end, 1,
                [&](Reg run) { reduce_run(loops_.advance(runs, run, sizeof(graph::Run))); });
    loops_.when(visit_.finishes, [&] {
      kernel_.finish_rows(
          [&](Reg row, int lanes) { return kernel_.load_state(state_of(row), lanes); });
    });
  }

private:
  /// The fields of graph::Run.
  struct Run {
    Reg slices;
    Reg length;
    Reg first_slot;
    Reg rows;
    Reg sources;
    Reg reads_owned;
  };

  /// A block that is done in one visit keeps its states in the thread's scratch, which is in cache.
  void choose_states() {
    const State scratch = kernel_.new_state(graph::most_slice_block_rows);
    const State waiting = kernel_.state_at(kernel_.waiting_states(), visit_.first_row);
    const Reg starts = loops_.scalar(ScalarOp::logical_not, {visit_.resumes});
    const Reg one_visit = loops_.scalar(ScalarOp::logical_and, {starts, visit_.finishes});
    for (std::size_t part = 0; part < scratch.size(); ++part) {
      states_.push_back(loops_.choose(one_visit, scratch[part], waiting[part]));
    }
  }

  State state_of(Reg row) {
    return kernel_.state_at(states_, loops_.scalar(ScalarOp::subtract, {row, visit_.first_row}));
  }

  Reg source_array(const Field& field, const Run& run) {
    return loops_.choose(run.reads_owned, field.data, field.ghosts);
  }

  void prefetch_stream(Reg array, Reg slot, std::size_t bytes_each) {
    const Reg ahead = loops_.add(slot, loops_.index(prefetch_slots));
    loops_.prefetch(loops_.advance(array, ahead, bytes_each));
  }

  void warm_sources(const Run& run) {
    for (const Field& field : kernel_.fields()) {
      if (field.read.access == ir::Access::source) {
        const auto bytes = static_cast<std::int64_t>(field.type.item_bytes());
        loops_.loop(run.sources, loops_.add(run.sources, run.length), cache_line / bytes,
                    [&](Reg source) {
                      loops_.prefetch(loops_.advance(source_array(field, run), source, bytes));
                    });
      }
    }
  }

  void reduce_run(Reg record) {
    const auto number = [&](std::int64_t offset) {
      return loops_.load(loops_.advance(record, offset), DType::int64);
    };
    const Reg kind = number(offsetof(graph::Run, kind));
    const Run run{number(offsetof(graph::Run, slices)),
                  number(offsetof(graph::Run, length)),
                  number(offsetof(graph::Run, first_slot)),
                  number(offsetof(graph::Run, rows)),
                  number(offsetof(graph::Run, sources)),
                  loops_.scalar(ScalarOp::equal,
                                {number(offsetof(graph::Run, reads_ghosts)), loops_.index(0)})};
    const auto is = [&](RunKind which) {
      return loops_.scalar(ScalarOp::equal, {kind, loops_.index(static_cast<std::int64_t>(which))});
    };
    loops_.when(is(RunKind::warm), [&] { warm_sources(run); });
    for (const RunKind which : {RunKind::gathered, RunKind::single, RunKind::shifted}) {
      loops_.when(is(which), [&] {
        const int lanes = which == RunKind::single ? 1 : slice_lanes;
        loops_.loop(loops_.index(0), loops_.scale(run.slices, lanes), lanes, [&](Reg segment) {
          if (which == RunKind::shifted) {
            reduce_shifted(run, segment);
          } else {
            reduce_gathered(run, segment, lanes);
          }
        });
      });
    }
  }

  Reg first_slot_of(const Run& run, Reg segment) {
    return loops_.add(run.first_slot, loops_.scalar(ScalarOp::multiply, {segment, run.length}));
  }

  /// Folds `steps` steps of `lanes` slots each into `state`. `read_row` reads a field at their
  /// rows, and `read_source` at the sources of a step.
  void reduce_steps(Reg first_slot, Reg steps, int lanes, const State& state,
                    KernelWriter::FieldReader read_row,
                    FunctionRef<Item(const Field&, Reg step, Reg slot)> read_source) {
    std::map<ir::ValueId, Item> row_items;
    for (const Field& field : kernel_.fields()) {
      if (field.read.access == ir::Access::row && field.type.item_size() == 1) {
        row_items.emplace(field.read.value, read_row(field));
      }
    }
    loops_.loop(loops_.index(0), steps, 1, [&](Reg step) {
      const Reg slot = loops_.add(first_slot, loops_.scale(step, lanes));
      for (const Field& field : kernel_.fields()) {
        if (field.read.access == ir::Access::edge) {
          prefetch_stream(field.data, slot, field.type.item_bytes());
        }
      }
      const auto read = [&](const Field& field) {
        if (field.read.access == ir::Access::edge) {
          return kernel_.item_at(field.data, field.type, slot, lanes);
        }
        return field.read.access == ir::Access::row ? row_items.at(field.read.value)
                                                    : read_source(field, step, slot);
      };
      kernel_.combine_into(state, kernel_.send(read, slot), lanes);
    });
  }

  /// `array[table[first + lane]]` in each lane, by scalar loads: gather instructions are slower on
  /// most processors.
  Item gather(Reg array, const ir::TensorType& type, Reg table, Reg first, int lanes) {
    const Reg value = loops_.assemble(lanes, [&](int lane) {
      const Reg index = loops_.load_index(loops_.advance(table, first, 2), loops_.index(lane), 2);
      return loops_.load(loops_.advance(array, index, type.item_bytes()), type.dtype);
    });
    return ItemWriter::in_register(value, type);
  }

  void reduce_gathered(const Run& run, Reg segment, int lanes) {
    const Reg first_segment = loops_.add(run.rows, segment);
    const State state = kernel_.new_state(lanes);
    kernel_.store_state(state, kernel_.identity(), lanes);
    const auto read_row = [&](const Field& field) {
      const Reg block = loops_.advance(field.data, visit_.first_row, field.type.item_bytes());
      return gather(block, field.type, segment_rows_, first_segment, lanes);
    };
    const auto reduce = [&](Reg first_slot, Reg steps, int width, const State& into) {
      reduce_steps(
          first_slot, steps, width, into, read_row, [&](const Field& field, Reg, Reg slot) {
            prefetch_stream(offsets_, slot, 2);
            const Reg tile =
                loops_.advance(source_array(field, run), run.sources, field.type.item_bytes());
            return gather(tile, field.type, offsets_, slot, width);
          });
    };
    const Reg first_slot = first_slot_of(run, segment);
    Reg done = loops_.index(0);
    if (lanes == 1) { // its own edges fill the lanes
      const Reg vectors = loops_.divide(run.length, slice_lanes);
      done = loops_.scale(vectors, slice_lanes);
      loops_.when(loops_.less(loops_.index(0), vectors), [&] {
        kernel_.reduce_in_lanes(state, slice_lanes, [&](const State& wide) {
          reduce(first_slot, vectors, slice_lanes, wide);
        });
      });
    }
    reduce(loops_.add(first_slot, done), loops_.subtract(run.length, done), lanes, state);
    // Lane by lane, because the segments of a hub can share a slice.
    const Reg rows = loops_.advance(segment_rows_, first_segment, 2);
    for (int lane = 0; lane < lanes; ++lane) {
      const Reg row = loops_.load_index(rows, loops_.index(lane), 2);
      kernel_.combine_into(kernel_.state_at(states_, row),
                           kernel_.load_state(kernel_.state_at(state, loops_.index(lane))));
    }
  }

  void reduce_shifted(const Run& run, Reg segment) {
    const Reg row = loops_.add(visit_.first_row, loops_.add(run.rows, segment));
    const State state = kernel_.new_state(slice_lanes);
    kernel_.store_state(state, kernel_.identity(), slice_lanes);
    const auto read_row = [&](const Field& field) {
      return kernel_.item_at(field.data, field.type, row, slice_lanes);
    };
    reduce_steps(
        first_slot_of(run, segment), run.length, slice_lanes, state, read_row,
        [&](const Field& field, Reg step, Reg) {
          const Reg source = loops_.load_index(patterns_, loops_.add(run.sources, step), 4);
          return kernel_.item_at(field.data, field.type, loops_.add(source, segment), slice_lanes);
        });
    // These are whole rows, so there is nothing to merge them with.
    kernel_.store_state(state_of(row), kernel_.load_state(state, slice_lanes), slice_lanes);
  }

  KernelWriter& kernel_;
  LoopWriter& loops_;
  KernelWriter::Visit visit_;
  Reg offsets_;
  Reg segment_rows_;
  Reg patterns_;
  State states_; // by row of the block
};

} // namespace

void traverse_slices(KernelWriter& kernel) {
  SliceTraversal(kernel).run();
}

} // namespace tiga::kernels
