// Rows that are ranges. A block of them meets a stretch of sources at a time, with the rows in the
// lanes. Pairs that are no edge are masked, and each tile gives one state for each of its rows.

#include <cmath>
#include <cstddef>

#include "graph/pieces.hpp"
#include "kernels/kernel_writer.hpp"
#include "kernels/tile_items.hpp"

namespace tiga::kernels {
namespace {

using Field = KernelWriter::Field;
using State = KernelWriter::State;
using ir::ApplyRegion;
using ir::ScalarOp;

class TileTraversal {
public:
  TileTraversal(KernelWriter& kernel, const Tiling& tiling)
      : kernel_(kernel), loops_(kernel.loops()), op_(kernel.op()), tiling_(tiling),
        heads_(heads_of(kernel.program(), op_)), tile_(kernel.program(), loops_, tiling, heads_),
        folds_(ir::folds_of_parts(op_.region(ApplyRegion::combine))),
        starts_(kernel.pointer(Word::row_starts)), patterns_(kernel.pointer(Word::patterns)) {}

  void run_on_cpu() {
    const KernelWriter::Visit& visit = kernel_.visit();
    const State states = kernel_.new_state(graph::tile_rows);
    loops_.loop(loops_.index(0), loops_.index(heads_), 1,
                [&](Reg head) { reduce_block(visit.first_row, visit.end_row, head, states); });
    kernel_.for_rows(1, [&](Reg row, int) {
      finish(row, kernel_.state_at(states, loops_.subtract(row, visit.first_row)));
    });
  }

  /// A block of threads takes one head of a bundle's rows. A second launch finishes the rows.
  void run_on_gpu() {
    const State& states = kernel_.waiting_states();
    const Reg merges = loops_.cast(kernel_.launch_number(offsetof(Launch, merges)), DType::boolean);
    loops_.unless(merges, [&] {
      const Reg count = kernel_.launch_number(offsetof(Launch, bundle_count));
      loops_.sweep(kernel_.block(), loops_.scale(count, heads_), kernel_.blocks(), [&](Reg work) {
        const Reg bundle = loops_.advance(kernel_.launch_array(offsetof(Launch, bundles)),
                                          loops_.divide(work, heads_), sizeof(graph::Bundle));
        const Reg first = loops_.load_index(bundle, loops_.index(0), 4);
        reduce_block(first, loops_.load_index(bundle, loops_.index(1), 4),
                     loops_.remainder(work, heads_), kernel_.state_at(states, first));
      });
    });
    loops_.when(merges, [&] {
      kernel_.for_rows(1, [&](Reg row, int) { finish(row, kernel_.state_at(states, row)); });
    });
  }

private:
  void finish(Reg row, const State& state) { kernel_.finish_row(row, kernel_.load_state(state)); }

  /// The present head's part of the item at `pointer`.
  Reg of_head(Reg pointer, const ir::TensorType& type) {
    const ir::TensorType part = tile_.of_head(type);
    return part.shape == type.shape ? pointer : loops_.advance(pointer, head_, part.item_bytes());
  }

  /// `count` items from `first` on, of which those after `last` repeat that.
  Item consecutive(Reg array, std::size_t stride, const ir::TensorType& type, Reg first, Reg last,
                   std::int64_t count) {
    return tile_.gathered(type, count, [=, this](Reg number) {
      return loops_.advance(array, loops_.least(loops_.add(first, number), last), stride);
    });
  }

  Item consecutive(const Field& field, Reg first, Reg last, std::int64_t count) {
    return consecutive(of_head(field.data, field.type), field.type.item_bytes(),
                       tile_.of_head(field.type), first, last, count);
  }

  Items evaluate(ApplyRegion region, const Items& arguments) {
    return tile_.evaluate(op_.region(region), arguments, [&](const ir::Read& read) {
      if (read.access != ir::Access::whole) {
        return fields_.at(read);
      }
      const ir::TensorType& type = kernel_.program().tensor(read.value);
      return tile_.uniform(of_head(kernel_.parameter(read.value), type), tile_.of_head(type));
    });
  }

  void reduce_block(Reg first_row, Reg end_row, Reg head, const State& results) {
    head_ = head;
    loops_.loop(first_row, end_row, tiling_.rows, [&](Reg first) {
      const Reg count = loops_.least(loops_.subtract(end_row, first), loops_.index(tiling_.rows));
      reduce_rows(first, loops_.add(first, loops_.subtract(count, loops_.index(1))));
      const State own = kernel_.state_at(results, loops_.subtract(first, first_row));
      for (std::size_t part = 0; part < state_.size(); ++part) {
        const ir::TensorType& type = kernel_.state_types()[part];
        tile_.scatter(tile_.rows_listed(state_[part]), count, [&](Reg number) {
          return of_head(loops_.advance(own[part], number, type.item_bytes()), type);
        });
      }
    });
  }

  static Reg place_of(const Item& part) { return std::get<Item::InMemory>(part.form).pointer; }

  void reduce_rows(Reg first, Reg last) {
    const auto numbers = [&](Reg array) { // the low half of each entry
      return tile_.as_rows(consecutive(array, 8, {DType::int32}, first, last, tiling_.rows));
    };
    const Reg next_starts = loops_.advance(starts_, 8);
    const Item begins = tile_.stored(numbers(patterns_));
    const Item ends = tile_.stored(tile_.scalar(
        ScalarOp::add,
        {begins, tile_.scalar(ScalarOp::subtract, {numbers(next_starts), numbers(starts_)})}));
    for (const Field& field : kernel_.fields()) {
      if (field.read.access == ir::Access::row && is_read_by_edges(field.read)) {
        fields_.insert_or_assign(
            field.read, tile_.stored(tile_.as_rows(consecutive(field, first, last, tiling_.rows))));
      }
    }
    for (const Item& part : evaluate(ApplyRegion::identity, {})) {
      ir::TensorType type{part.dtype, part.shape};
      type.shape.back() = tiling_.rows;
      state_.push_back(tile_.at(tile_.room(type, 1), type));
      assign(state_.back(), part);
    }

    const auto begin_of = [&](Reg row) {
      return loops_.load_index(patterns_, loops_.scale(row, 2), 4);
    };
    const auto end_of = [&](Reg row) {
      return loops_.add(begin_of(row), loops_.subtract(loops_.load_index(next_starts, row, 8),
                                                       loops_.load_index(starts_, row, 8)));
    };
    const Reg end = end_of(last);
    loops_.loop(begin_of(first), end, tiling_.sources, [&](Reg source) {
      for (const Field& field : kernel_.fields()) {
        if (field.read.access == ir::Access::source) {
          const Item listed =
              consecutive(field, source, loops_.subtract(end, loops_.index(1)), tiling_.sources);
          fields_.insert_or_assign(field.read, tile_.as_sources(tile_.stored(listed)));
        }
      }
      const auto with_mask = [&] {
        const Item own = tile_.stored(tile_.as_sources(tile_.counting(source, tiling_.sources)));
        reduce_tile(tile_.stored(
            tile_.scalar(ScalarOp::logical_and, {tile_.scalar(ScalarOp::less_equal, {begins, own}),
                                                 tile_.scalar(ScalarOp::less, {own, ends})})));
      };
      if (tiling_.machine.is_gpu()) { // whose shared memory has no room for a second version
        return with_mask();
      }
      const Reg next = loops_.add(source, loops_.index(tiling_.sources));
      prefetch_meanwhile(next);
      const Reg is_ragged =
          loops_.scalar(ScalarOp::logical_or,
                        {loops_.less(source, begin_of(last)), loops_.less(end_of(first), next)});
      loops_.when(is_ragged, with_mask);
      loops_.unless(is_ragged, [&] { reduce_tile({}); });
    });
  }

  /// A head's part of the sources is strided, which the processor does not see coming.
  void prefetch_meanwhile(Reg first) {
    const Reg next = loops_.on_stack(sizeof(std::int64_t));
    const Reg end = loops_.add(first, loops_.index(tiling_.sources));
    loops_.store(next, first);
    tile_.between_blocks([this, next, end] {
      const Reg source = loops_.load(next, DType::int64);
      loops_.when(loops_.less(source, end), [&] {
        for (const Field& field : kernel_.fields()) {
          const Reg item =
              loops_.advance(of_head(field.data, field.type), source, field.type.item_bytes());
          const auto bytes = static_cast<std::int64_t>(tile_.of_head(field.type).item_bytes());
          for (std::int64_t done = 0; field.read.access == ir::Access::source && done < bytes;
               done += cache_line) {
            loops_.prefetch(loops_.advance(item, done));
          }
        }
        loops_.store(next, loops_.add(source, loops_.index(1)));
      });
    });
  }

  bool is_read_by_edges(const ir::Read& read) const {
    return std::ranges::any_of(op_.region(ApplyRegion::edge).ops, [&](const ir::Op& op) {
      return op.kind == ir::OpKind::at_row && op.operands[0] == read.value;
    });
  }

  void assign(const Item& part, const Item& value) {
    tile_.store(place_of(part), tile_.broadcast(value, part.shape));
  }

  static std::size_t source_axis(const Item& item) { return item.shape.size() - 2; }

  /// Without a mask, every pair is an edge.
  void reduce_tile(const std::optional<Item>& is_edge) {
    const auto masked = [&](const Item& item, Fold fold) {
      return is_edge ? tile_.masked(item, *is_edge, fold) : tile_.expanded(item);
    };
    Items lifted = evaluate(ApplyRegion::lift, evaluate(ApplyRegion::edge, {}));
    if (ir::partwise_folds(op_.region(ApplyRegion::combine))) {
      for (std::size_t part = 0; part < lifted.size(); ++part) {
        const Fold fold = folds_[part].value_or(Fold::sum);
        tile_.fold_along(place_of(state_[part]), masked(lifted[part], fold),
                         source_axis(lifted[part]), fold);
      }
      return;
    }
    Items own = state_; // a share reads only the extremes
    for (std::size_t part = 0; part < lifted.size(); ++part) {
      if (const Fold fold = folds_[part].value_or(Fold::sum); fold != Fold::sum) {
        lifted[part] = tile_.stored(masked(lifted[part], fold));
        own[part] = tile_.folded(lifted[part], source_axis(lifted[part]), fold);
      }
    }
    const auto add_up = [&] {
      Items both = own;
      both.insert(both.end(), lifted.begin(), lifted.end());
      const Items shares = evaluate(ApplyRegion::share, both);
      for (std::size_t part = 0; part < lifted.size(); ++part) {
        if (folds_[part].value_or(Fold::sum) == Fold::sum) {
          const Item& terms = folds_[part] ? lifted[part] : shares[part];
          own[part] = tile_.folded(masked(terms, Fold::sum), source_axis(terms), Fold::sum);
        }
      }
      combine(own);
    };
    const std::optional<double> ratio = op_.attributes.prunes();
    ratio&& folds_[0] == Fold::max ? loops_.when(counts(own[0], *ratio), add_up) : add_up();
  }

  /// Whether, in any row, the `top` score of the tile comes near enough to the best so far.
  Reg counts(const Item& top, double ratio) {
    const auto number = [&](double value) {
      return ItemWriter::in_register(loops_.constant(top.dtype, 0, value), {top.dtype});
    };
    const Item least = tile_.scalar(ScalarOp::add, {state_[0], number(std::log(ratio))});
    const Item is_slight = tile_.scalar(ScalarOp::logical_or,
                                        {tile_.scalar(ScalarOp::less, {top, least}),
                                         tile_.scalar(ScalarOp::equal, {top, number(-HUGE_VAL)})});
    Item any = tile_.scalar(ScalarOp::where, {is_slight, number(0), number(1)});
    for (std::size_t axis = 0; axis < top.shape.size(); ++axis) {
      any = tile_.folded(any, axis, Fold::max);
    }
    return loops_.cast(std::get<Item::InRegister>(any.form).value, DType::boolean);
  }

  /// The last part is written in place if each of its elements depends on no other.
  void combine(const Items& right) {
    Items both = state_;
    both.insert(both.end(), right.begin(), right.end());
    Items next = evaluate(ApplyRegion::combine, both);
    const bool is_elementwise =
        std::ranges::all_of(op_.region(ApplyRegion::combine).ops,
                            [](const ir::Op& op) { return op.kind <= ir::OpKind::broadcast; });
    for (std::size_t part = 0; part + (is_elementwise ? 1 : 0) < next.size(); ++part) {
      next[part] = tile_.detached(next[part]);
    }
    for (std::size_t part = next.size(); part-- > 0;) {
      assign(state_[part], next[part]);
    }
  }

  KernelWriter& kernel_;
  LoopWriter& loops_;
  const ir::Op& op_;
  Tiling tiling_;
  std::int64_t heads_;
  TileWriter tile_;
  std::vector<std::optional<Fold>> folds_; // by part of the state
  Reg starts_;
  Reg patterns_;
  Reg head_ = 0;
  std::map<ir::Read, Item> fields_;
  Items state_;
};

} // namespace

void traverse_tiles(KernelWriter& kernel, const Tiling& tiling) {
  TileTraversal traversal(kernel, tiling);
  tiling.machine.is_gpu() ? traversal.run_on_gpu() : traversal.run_on_cpu();
}

} // namespace tiga::kernels
