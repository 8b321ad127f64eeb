// The derivative of an apply is made of applies, each of which computes the messages again.

#include <algorithm>

#include "passes/pullback.hpp"

namespace tiga::passes {

using ir::Access;
using ir::ApplyRegion;

class ApplyPullback {
public:
  ApplyPullback(Pullback& outer, const ir::Op& op)
      : outer_(outer), replay_(outer.replay_), op_(op), edge_(op.region(ApplyRegion::edge)),
        relation_(ir::relation_of(replay_[op.operands[0]])),
        parts_(op.region(ApplyRegion::identity).yielded.size()),
        state_(op.results.end() - static_cast<std::ptrdiff_t>(parts_), op.results.end()) {
    for (const ir::ValueId result : op.results) {
      cotangents_.push_back(outer.find(result));
    }
  }

  void run() {
    if (const std::optional<Direction> direction = op_.attributes.scan()) {
      scan_back(*direction);
    }
    // Edge fields and parameters can be served by either pass. They take one that runs anyway.
    bool has_sources = false;
    bool has_rows = false;
    gather(relation_, Access::row, [&](const Pullback& swept) {
      for (const auto& [read, cotangent] : swept.cotangents_) {
        has_sources = has_sources || read.access == Access::source;
        has_rows = has_rows || read.access == Access::row;
      }
      return has_rows || !has_sources;
    });
    if (has_sources) {
      gather(transpose(relation_), Access::source, [&](const Pullback&) { return !has_rows; });
    }
  }

private:
  Pullback fresh() const { return {outer_.program_, outer_.active_, replay_}; }

  /// Reads a field at the current edge. `rows` is the end of the edges that is the current row.
  static Value read(Value field, Access access, Access rows) {
    if (access == Access::edge) {
      return at_edge(field);
    }
    return access == rows ? at_destination(field) : at_source(field);
  }

  /// Records the edge function, and sweeps it. `seed` gives the messages their cotangents.
  Pullback swept_edge(Access rows, FunctionRef<void(Pullback&, const Values& messages)> seed) {
    Values so_far;
    for (const Value& stored : states_by_edge_) {
      so_far.push_back(at_edge(stored));
    }
    Values messages = replay_.run(
        edge_, so_far, [&](Value field, Access access) { return read(field, access, rows); });
    messages.resize(parts_);
    Pullback inner = fresh();
    seed(inner, messages);
    for (std::size_t output = 0; output + parts_ < cotangents_.size(); ++output) {
      if (const std::optional<Value> given = cotangents_[output]) {
        inner.add(edge_.yielded[parts_ + output],
                  ir::type_of(*given).has_rows() ? at_edge(*given) : *given);
      }
    }
    inner.sweep(edge_);
    return inner;
  }

  void seed_by_share(Pullback& inner, const Values& messages, Access rows) {
    const ir::Region& share = op_.region(ApplyRegion::share);
    Values last;
    for (const Value& part : replay_[state_]) {
      const Value item = read(part, Access::row, rows);
      last.push_back(is_floating(item.dtype()) ? stop_gradient(item) : item);
    }
    replay_.run(share, ir::joined(last, messages));
    for (std::size_t part = 0; part < parts_; ++part) {
      if (const std::optional<Value> given = cotangents_[cotangents_.size() - parts_ + part]) {
        inner.add(share.yielded[part], read(*given, Access::row, rows));
      }
    }
    inner.sweep(share);
    for (std::size_t part = 0; part < parts_; ++part) {
      if (const std::optional<Value> found = inner.find(share.arguments[parts_ + part])) {
        inner.add(edge_.yielded[part], *found);
      }
    }
  }

  void seed_by_scan(Pullback& inner, const Values& carried) const {
    for (std::size_t index = 0; index < carried.size(); ++index) {
      inner.add(edge_.yielded[floating_parts_[index]], carried[index]);
    }
  }

  /// Stores the state before each edge, and then carries the state's cotangent back along the row.
  void scan_back(Direction direction) {
    const ir::Region& identity = op_.region(ApplyRegion::identity);
    const Values initial = replay_.run(identity, {}, [](Value field, Access) { return field; });
    const auto kept = [](const Values& values) {
      std::vector<Output> outputs;
      for (const Value& value : values) {
        outputs.push_back({value});
      }
      return outputs;
    };
    const auto step = [&](const Values& state) {
      Values next = replay_.run(edge_, state);
      next.resize(parts_);
      return EdgeResults{next, kept(state)};
    };
    states_by_edge_ = scan(relation_, initial, step, direction).of_edges;

    Values last;
    for (std::size_t part = 0; part < parts_; ++part) {
      if (is_floating(initial[part].dtype())) {
        floating_parts_.push_back(part);
        last.push_back(outer_.find_or_zero(state_[part]));
      }
    }
    const auto step_back = [&](const Values& carried) {
      const Pullback inner = swept_edge(
          Access::row, [&](Pullback& seeded, const Values&) { seed_by_scan(seeded, carried); });
      Values earlier;
      for (const std::size_t part : floating_parts_) {
        earlier.push_back(inner.find_or_zero(edge_.arguments[part]));
      }
      return EdgeResults{earlier, kept(carried)};
    };
    const ApplyResults back =
        scan(relation_, last, step_back,
             direction == Direction::forward ? Direction::backward : Direction::forward);
    cotangents_by_edge_ = back.of_edges;
    for (std::size_t index = 0; index < floating_parts_.size(); ++index) {
      // An unfused scan starts from one field for each part.
      outer_.add(identity.ops[floating_parts_[index]].operands[0], back.of_rows[index]);
    }
  }

  /// One pass over the edges, which sums the cotangents of the fields that are read at `rows`.
  void gather(const Relation& relation, Access rows,
              FunctionRef<bool(const Pullback&)> takes_the_rest) {
    const auto seed = [&](Pullback& inner, const Values& messages) {
      if (!op_.attributes.scan()) {
        return seed_by_share(inner, messages, rows);
      }
      Values carried;
      for (const Value& stored : cotangents_by_edge_) {
        carried.push_back(at_edge(stored));
      }
      seed_by_scan(inner, carried);
    };
    const std::vector<ir::Read> outside = ir::reads_of(outer_.program_, op_);
    ir::ValueIds of_rows;
    ir::ValueIds of_edges;
    const auto edge = [&] {
      const Pullback inner = swept_edge(rows, seed);
      const bool with_the_rest = takes_the_rest(inner);
      EdgeResults sent;
      for (const auto& [read, cotangent] : inner.cotangents_) {
        const bool is_parameter =
            read.access == Access::whole && std::ranges::count(outside, read) > 0;
        if (read.access == rows) {
          of_rows.push_back(read.value);
          sent.messages.push_back(cotangent);
        } else if (with_the_rest && (is_parameter || read.access == Access::edge)) {
          of_edges.push_back(read.value);
          sent.outputs.push_back(
              {cotangent, is_parameter ? std::optional(Fold::sum) : std::nullopt});
        }
      }
      return sent;
    };
    Reducer sum = reducers::sum();
    sum.order = op_.attributes.order() == Order::strict ? Order::strict : Order::free;
    const ApplyResults results = apply(relation, edge, sum);
    const ir::ValueIds targets = ir::joined(of_rows, of_edges);
    const Values sums = ir::joined(results.of_rows, results.of_edges);
    for (std::size_t index = 0; index < targets.size(); ++index) {
      outer_.add(targets[index], sums[index]);
    }
  }

  Pullback& outer_;
  ir::Replay& replay_;
  const ir::Op& op_;
  const ir::Region& edge_;
  Relation relation_;
  std::size_t parts_;
  ir::ValueIds state_;
  std::vector<std::optional<Value>> cotangents_; // by result

  // For a scan.
  std::vector<std::size_t> floating_parts_;
  Values states_by_edge_;
  Values cotangents_by_edge_; // of the state after the edge, for each floating part
};

void Pullback::pull_apply(const ir::Op& op) {
  ApplyPullback(*this, op).run();
}

} // namespace tiga::passes
