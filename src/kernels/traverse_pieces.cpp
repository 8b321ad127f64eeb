// One thread of a GPU. graph/pieces.hpp says how teams, crews and warps share the rows.

#include <cstddef>

#include "graph/pieces.hpp"
#include "kernels/edge_addresses.hpp"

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
    const Reg bundles = array_of(offsetof(Launch, bundles));
    const Reg warps = loops_.divide(loops_.threads(), graph::warp_lanes);
    loops_.sweep(
        kernel_.visit().block, number_of(offsetof(Launch, bundle_count)), warps,
        [&](Reg at) { reduce_bundle(loops_.advance(bundles, at, sizeof(graph::Bundle))); });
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

  Reg number_of(std::int64_t offset) {
    return loops_.load(loops_.advance(loops_.visit(), offset), DType::int64);
  }

  Reg array_of(std::int64_t offset) {
    return loops_.load_pointer(loops_.advance(loops_.visit(), offset), Memory::read_only, 16);
  }

  void reduce_bundle(Reg record) {
    const Reg bundle = loops_.load(record, DType::int32, 4);
    const auto field = [&](std::size_t offset) {
      return loops_.extract(bundle, static_cast<int>(offset / 4), 1);
    };
    const Reg bits = splits_ && teams_ > 1 ? field(offsetof(graph::Bundle, crew_bits)) : zero_;
    const Reg team = narrowed(
        loops_.divide(loops_.remainder(loops_.thread(), graph::warp_lanes), kernel_.team_lanes()));
    const Reg position = loops_.shift_right(team, bits);
    const Crew crew{bits, loops_.subtract(team, loops_.shift_left(position, bits))};
    const Reg keeps = loops_.cast(field(offsetof(graph::Bundle, keeps_states)), DType::boolean);
    loops_.sweep(loops_.add(field(offsetof(graph::Bundle, first_piece)), position),
                 field(offsetof(graph::Bundle, end_piece)), loops_.shift_right(small(teams_), bits),
                 [&](Reg piece) { reduce_piece(piece, crew, keeps); });
  }

  void reduce_piece(Reg piece, const Crew& crew, Reg keeps_state) {
    const Reg record =
        loops_.load(loops_.advance(array_of(offsetof(Launch, pieces)), piece, sizeof(graph::Piece)),
                    DType::int64, 2);
    const Reg row_and_length = loops_.extract(record, 1, 1);
    const Reg length = narrowed(loops_.shift_right(row_and_length, small(32)));
    const Reg row = narrowed(row_and_length);
    const Share share = share_of(loops_.extract(record, 0, 1), length, crew);

    const State state = kernel_.new_state(1);
    kernel_.store_state(state, kernel_.identity(row));
    const auto finish = [&] { kernel_.finish_row(row, kernel_.load_state(state)); };
    if (!splits_) {
      reduce_edges(state, row, share);
      return finish();
    }
    const auto waiting = [&](Reg place) {
      return kernel_.state_at(kernel_.waiting_states(), place);
    };
    const Reg merges = loops_.cast(number_of(offsetof(Launch, merges)), DType::boolean);
    loops_.unless(merges, [&] { reduce_edges(state, row, share); });
    loops_.when(merges, [&] {
      loops_.loop(zero_, share.steps, 1, [&](Reg step) {
        kernel_.combine_into(state, kernel_.load_state(waiting(slot_of(share, step))));
      });
    });
    merge_crew(state, crew);
    loops_.when(loops_.scalar(ScalarOp::equal, {crew.member, zero_}), [&] {
      loops_.unless(keeps_state, finish);
      loops_.when(keeps_state, [&] {
        const Reg place = loops_.load_index(array_of(offsetof(Launch, places)), piece, 4);
        kernel_.store_state(waiting(place), kernel_.load_state(state));
      });
    });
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
