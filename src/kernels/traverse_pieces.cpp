// One thread of a GPU. graph/pieces.hpp says how teams, crews and warps share the rows.

#include <cstddef>

#include "graph/pieces.hpp"
#include "kernels/tiled_function.hpp"

namespace tiga::kernels {
namespace {

using Field = KernelWriter::Field;
using State = KernelWriter::State;
using ir::ScalarOp;

/// What a thread may spend of its registers on edges that it has loaded and not yet sent.
constexpr std::size_t most_bytes_in_flight = 144;

class PieceTraversal {
public:
  PieceTraversal(KernelWriter& kernel, const graph::LayoutTraits& traits)
      : kernel_(kernel), loops_(kernel.loops()), items_(kernel.items()), edges_(kernel, traits),
        splits_(splits_rows(kernel.op())), teams_(graph::warp_lanes / kernel.team_lanes()),
        zero_(small(0)), one_(small(1)) {}

  void run() {
    const auto for_bundles = [&](Reg first, Reg step, FunctionRef<void(Reg record)> body) {
      loops_.sweep(first, kernel_.launch_number(offsetof(Launch, bundle_count)), step, [&](Reg at) {
        body(loops_.advance(kernel_.launch_array(offsetof(Launch, bundles)), at,
                            sizeof(graph::Bundle)));
      });
    };
    const auto by_warps = [&] {
      for_bundles(kernel_.visit().block, loops_.divide(loops_.threads(), graph::warp_lanes),
                  [&](Reg record) { reduce_bundle(record); });
    };
    const std::optional<Tiling>& tiling = kernel_.tiling();
    if (!tiling) {
      return by_warps();
    }
    EdgeTile tile(kernel_, edges_, *tiling);
    loops_.when(merges(), by_warps);
    loops_.unless(merges(), [&] {
      for_bundles(kernel_.block(), kernel_.blocks(),
                  [&](Reg record) { reduce_tile(tile, record, tiling->machine.threads); });
    });
  }

private:
  /// This team's place in its crew.
  struct Crew {
    Reg bits;
    Reg member;
  };

  /// This team's part of a piece: `steps` slots, of which it takes one in 2 to the `stride_bits`.
  struct Share {
    Reg first;
    Reg steps;
    Reg stride_bits;
  };

  /// All that counts within a bundle is an int32, since a GPU takes several steps for an int64.
  Reg small(std::int64_t number) { return loops_.constant(DType::int32, number, 0); }
  Reg narrowed(Reg number) { return loops_.cast(number, DType::int32); }
  Reg widened(Reg number) { return loops_.cast(number, DType::int64); }

  Reg merges() {
    return loops_.cast(kernel_.launch_number(offsetof(Launch, merges)), DType::boolean);
  }

  /// The fields of graph::Bundle, and of graph::Piece.
  struct Bundle {
    Reg first_piece;
    Reg end_piece;
    Reg crew_bits;
    Reg keeps_states;
  };
  struct Piece {
    Reg first_slot;
    Reg row;
    Reg length;
  };

  Bundle bundle_at(Reg record) {
    const Reg words = loops_.load(record, DType::int32, 4);
    return {loops_.extract(words, 0, 1), loops_.extract(words, 1, 1), loops_.extract(words, 2, 1),
            loops_.cast(loops_.extract(words, 3, 1), DType::boolean)};
  }

  Piece piece_at(Reg number) {
    const Reg words = loops_.load(loops_.advance(kernel_.launch_array(offsetof(Launch, pieces)),
                                                 number, sizeof(graph::Piece)),
                                  DType::int64, 2);
    const Reg row_and_length = loops_.extract(words, 1, 1);
    return {loops_.extract(words, 0, 1), narrowed(row_and_length),
            narrowed(loops_.shift_right(row_and_length, small(32)))};
  }

  void reduce_tile(EdgeTile& tile, Reg record, int threads) {
    const Bundle bundle = bundle_at(record);
    const int lanes = kernel_.team_lanes();
    const auto for_pieces = [&](FunctionRef<void(Reg number, const Piece&, Reg before)> body) {
      const Reg team = narrowed(loops_.divide(loops_.remainder(loops_.thread(), threads), lanes));
      loops_.loop(
          loops_.add(bundle.first_piece, team), bundle.end_piece, threads / lanes, [&](Reg number) {
            Piece piece = piece_at(number);
            const Reg both = piece.length;
            piece.length = loops_.shift_right(both, small(16));
            body(number, piece, loops_.subtract(both, loops_.shift_left(piece.length, small(16))));
          });
      loops_.barrier(threads);
    };
    for_pieces([&](Reg, const Piece& piece, Reg before) {
      edges_.enter_row(piece.row);
      loops_.loop(narrowed(loops_.remainder(loops_.thread(), lanes)), piece.length, lanes,
                  [&](Reg step) {
                    tile.note(loops_.add(before, step), widened(piece.row),
                              loops_.add(piece.first_slot, widened(step)));
                  });
    });
    loops_.when(loops_.less(zero_, bundle.crew_bits),
                [&] { tile.send(widened(bundle.crew_bits)); });
    for_pieces([&](Reg number, const Piece& piece, Reg before) {
      const State state = kernel_.new_state(1);
      kernel_.store_state(state, kernel_.identity(piece.row));
      loops_.loop(before, loops_.add(before, piece.length), 1,
                  [&](Reg edge) { kernel_.combine_into(state, tile.messages(edge)); });
      keep_or_finish(state, number, piece.row, bundle.keeps_states);
    });
  }

  void reduce_bundle(Reg record) {
    const Bundle bundle = bundle_at(record);
    const Reg bits = splits_ && teams_ > 1 ? bundle.crew_bits : zero_;
    const Reg team = narrowed(
        loops_.divide(loops_.remainder(loops_.thread(), graph::warp_lanes), kernel_.team_lanes()));
    const Reg position = loops_.shift_right(team, bits);
    const Crew crew{bits, loops_.subtract(team, loops_.shift_left(position, bits))};
    loops_.sweep(loops_.add(bundle.first_piece, position), bundle.end_piece,
                 loops_.shift_right(small(teams_), bits),
                 [&](Reg piece) { reduce_piece(piece, crew, bundle.keeps_states); });
  }

  State waiting(Reg place) { return kernel_.state_at(kernel_.waiting_states(), place); }

  void keep_or_finish(const State& state, Reg piece, Reg row, Reg keeps_state) {
    loops_.unless(keeps_state, [&] { kernel_.finish_row(row, kernel_.load_state(state)); });
    loops_.when(keeps_state, [&] {
      const Reg place = loops_.load_index(kernel_.launch_array(offsetof(Launch, places)), piece, 4);
      kernel_.store_state(waiting(place), kernel_.load_state(state));
    });
  }

  void reduce_piece(Reg number, const Crew& crew, Reg keeps_state) {
    const Piece piece = piece_at(number);
    const Share share = share_of(piece.first_slot, piece.length, crew);
    const State state = kernel_.new_state(1);
    kernel_.store_state(state, kernel_.identity(piece.row));
    if (!splits_) {
      reduce_edges(state, piece.row, share);
      return kernel_.finish_row(piece.row, kernel_.load_state(state));
    }
    if (!kernel_.tiling()) {
      loops_.unless(merges(), [&] { reduce_edges(state, piece.row, share); });
    }
    loops_.when(merges(), [&] {
      loops_.loop(zero_, share.steps, 1, [&](Reg step) {
        kernel_.combine_into(state, kernel_.load_state(waiting(slot_of(share, step))));
      });
    });
    merge_crew(state, crew);
    loops_.when(loops_.scalar(ScalarOp::equal, {crew.member, zero_}),
                [&] { keep_or_finish(state, number, piece.row, keeps_state); });
  }

  /// Teams take turns, so that they read neighbouring slots. Where order matters each takes a run.
  Share share_of(Reg first, Reg length, const Crew& crew) {
    const Reg others = loops_.subtract(loops_.shift_left(one_, crew.bits), one_);
    const auto per_team = [&](Reg slots) {
      return loops_.shift_right(loops_.add(slots, others), crew.bits);
    };
    if (kernel_.op().attributes.order() == Order::free) {
      return {loops_.add(first, widened(crew.member)),
              per_team(loops_.subtract(length, crew.member)), crew.bits};
    }
    const Reg run = per_team(length);
    const Reg before = loops_.scalar(ScalarOp::multiply, {crew.member, run});
    return {loops_.add(first, widened(before)),
            loops_.scalar(ScalarOp::minimum, {run, loops_.subtract(length, before)}), zero_};
  }

  Reg slot_of(const Share& share, Reg step) {
    if (kernel_.op().attributes.scan() == Direction::backward) {
      step = loops_.subtract(loops_.subtract(share.steps, one_), step);
    }
    return loops_.add(share.first, widened(loops_.shift_left(step, share.stride_bits)));
  }

  /// Pairs of neighbours first, so that the first team has all states in order.
  void merge_crew(const State& state, const Crew& crew) {
    if (teams_ == 1) {
      return;
    }
    const Reg lanes = small(kernel_.team_lanes());
    const Reg width = loops_.shift_left(lanes, crew.bits);
    loops_.loop(zero_, crew.bits, 1, [&](Reg level) {
      Items other = kernel_.load_state(state);
      for (Item& part : other) {
        part = items_.shuffled(part, loops_.shift_left(lanes, level), width);
      }
      kernel_.combine_into(state, other);
    });
  }

  std::int64_t edges_in_flight() const {
    std::size_t bytes = 0;
    for (const Field& field : kernel_.fields()) {
      bytes += field.read.access == ir::Access::row ? 0 : items_.register_bytes(field.type);
    }
    const std::size_t edges = most_bytes_in_flight / std::max<std::size_t>(bytes, 1);
    return std::clamp<std::int64_t>(std::bit_floor(edges), 1, graph::batch_edges);
  }

  /// The fields of several edges are loaded before any is used, so that their waits overlap.
  void reduce_edges(const State& state, Reg row, const Share& share) {
    const std::int64_t batch = edges_in_flight();
    const auto is_of_row = [](const Field& field) { return field.read.access == ir::Access::row; };
    const auto address = [&](const Field& field, Reg slot) {
      return is_of_row(field) ? loops_.advance(field.data, row, field.type.item_bytes())
                              : edges_.address(field, slot);
    };
    std::map<const Field*, Reg> copies;
    for (const Field& field : kernel_.fields()) {
      if (items_.register_bytes(field.type) > 0) {
        copies[&field] = items_.room(field.type, is_of_row(field) ? 1 : batch);
      }
    }
    const auto copy_of = [&](const Field& field, Reg turn) {
      return loops_.advance(copies.at(&field), is_of_row(field) ? zero_ : turn,
                            items_.register_bytes(field.type));
    };
    const auto load = [&](bool of_row, Reg turn, Reg slot) {
      for (const Field& field : kernel_.fields()) {
        if (copies.contains(&field) && is_of_row(field) == of_row) {
          items_.store(copy_of(field, turn), items_.at(address(field, slot), field.type));
        }
      }
    };
    edges_.enter_row(row);
    load(true, zero_, zero_);
    const Reg last = loops_.subtract(share.steps, one_);
    loops_.loop(zero_, share.steps, batch, [&](Reg done) {
      // Steps past the end load the last edge again, which takes no branch.
      const auto slot_at = [&](Reg turn) {
        return slot_of(share, loops_.scalar(ScalarOp::minimum, {loops_.add(done, turn), last}));
      };
      loops_.loop(zero_, small(batch), 1, [&](Reg turn) { load(false, turn, slot_at(turn)); });
      loops_.loop(zero_, small(batch), 1, [&](Reg turn) {
        const Reg slot = slot_at(turn);
        const auto read = [&](const Field& field) {
          return copies.contains(&field)
                     ? items_.copied(copy_of(field, turn), address(field, slot), field.type)
                     : items_.at(address(field, slot), field.type);
        };
        loops_.when(loops_.scalar(ScalarOp::less_equal, {loops_.add(done, turn), last}),
                    [&] { kernel_.reduce_edge(state, read, edges_.edge_in(slot)); });
      });
    });
  }

  KernelWriter& kernel_;
  LoopWriter& loops_;
  ItemWriter& items_;
  EdgeAddresses edges_;
  bool splits_;
  int teams_; // in a warp
  Reg zero_;
  Reg one_;
};

} // namespace

void traverse_pieces(KernelWriter& kernel, const graph::LayoutTraits& traits) {
  PieceTraversal(kernel, traits).run();
}

} // namespace tiga::kernels
