#include <algorithm>

#include "ir/replay.hpp"
#include "passes/activity.hpp"
#include "passes/passes.hpp"

namespace tiga::passes {
namespace {

using ir::ApplyRegion;
using ir::joined;
using ir::Op;
using ir::OpKind;

/// Gives `reducer` a share. The state gets a further part for each minimum or maximum: the ids of
/// the edges that won, or -1. Of edges that tie, the first wins.
void track_winners(Reducer& reducer, const std::vector<Fold>& ops) {
  const auto each_winner = [ops](FunctionRef<void(std::size_t part, std::size_t winner)> visit) {
    std::size_t winner = ops.size();
    for (std::size_t part = 0; part < ops.size(); ++part) {
      if (ops[part] != Fold::sum) {
        visit(part, winner++);
      }
    }
  };
  each_winner([&](auto, auto) { reducer.order = std::max(reducer.order, Order::ordered); });
  reducer.identity = [=, identity = reducer.identity](const Values& like) {
    Values state = identity(like);
    each_winner([&](auto, auto winner) { state.push_back(full_like(like[winner], -1)); });
    return state;
  };
  reducer.combine = [=](const Values& left, const Values& right) {
    Values state;
    for (std::size_t part = 0; part < ops.size(); ++part) {
      state.push_back(ir::elementwise(ir::scalar_op_of(ops[part]), {left[part], right[part]}));
    }
    each_winner([&](auto part, auto winner) {
      const Value left_stands = equal(left[part], state[part]) | !equal(left[part], left[part]);
      const Value first_to_tie = equal(left[winner], -1) & equal(left[part], right[part]);
      state.push_back(where(left_stands & !first_to_tie, left[winner], right[winner]));
    });
    return state;
  };
  reducer.share = [=](const Values& last, Values lifted) {
    each_winner([&](auto part, auto winner) {
      lifted[part] = where(equal(last[winner], lifted[winner]), lifted[part], 0);
    });
    return lifted;
  };
}

/// OpKind::reverse in loops that can be differentiated. It goes back a stretch of about the root of
/// `count` steps at a time, and finds each state from the start of its stretch.
Values back_by_repeats(Value count, const Values& initial, const Values& carried,
                       const LoopBody& body, const LoopBody& step_back) {
  using Step = std::function<Values(Value index, const Values& carried)>;
  const auto count_down = [](Value times, const Values& start, const Step& step) {
    Values last = repeat(times, joined(start, {times}), [&](Values state) {
      const Value index = state.back() - 1;
      state.pop_back();
      return joined(step(index, state), {index});
    });
    last.pop_back();
    return last;
  };
  const Value stride = cast(sqrt(cast(count, DType::float64)), DType::int64) + 1;
  return count_down((count + stride - 1) / stride, carried, [&](Value stretch, const Values& late) {
    const Values start = repeat(stretch * stride, initial, body);
    return count_down(minimum(stride, count - (stretch * stride)), late,
                      [&](Value step, const Values& later) {
                        return step_back(joined(repeat(step, start, body), later));
                      });
  });
}

class Unfuser {
public:
  Unfuser(const ir::Program& program, const std::vector<std::size_t>& wrt)
      : program_(program), active_(active_values(program, wrt)), replay_(program, recorder_) {}

  ir::Program run() {
    replay_.copy_inputs();
    const Values outputs = unfused(program_.body, replay_[program_.body.arguments]);
    return recorder_.finish(program_.output_names, ir::ids_of(recorder_, outputs));
  }

private:
  bool any_active(const ir::ValueIds& values) const {
    return std::ranges::any_of(values, [&](ir::ValueId value) { return active_[value]; });
  }

  Values unfused(const ir::Region& region, const Values& arguments) {
    replay_.bind(region.arguments, arguments);
    for (const Op& op : region.ops) {
      const ir::Recorder::Attribution made_for(recorder_, op);
      if ((!op.has_item_regions() && !op.is_loop()) || !any_active(op.results)) {
        replay_.copy(op);
      } else if (op.is_loop()) {
        replay_.bind(op.results, loop_results(op));
      } else {
        replay_.bind(op.results, op.kind == OpKind::map ? node_results(op, {}) : apply_results(op));
      }
    }
    return replay_[region.yielded];
  }

  Values loop_results(const Op& op) {
    Values given = replay_[op.operands];
    const Value bound = given[0];
    given.erase(given.begin());
    const auto body_of = [&](const ir::Region& region) -> LoopBody {
      return [this, &region](const Values& state) { return unfused(region, state); };
    };
    if (op.kind == OpKind::repeat) {
      return repeat(bound, given, body_of(op.regions[0]));
    }
    if (op.kind == OpKind::reverse) {
      const auto carried = given.begin() + std::ssize(op.regions[0].arguments);
      return back_by_repeats(bound, {given.begin(), carried}, {carried, given.end()},
                             body_of(op.regions[0]), body_of(op.regions[1]));
    }
    const auto condition = [&](const Values& state) {
      return replay_.run(op.regions[0], state)[0];
    };
    const WhileResults last = while_loop(bound, given, condition, body_of(op.regions[1]));
    return joined(last.state, {last.iterations});
  }

  /// Records an item region as operations on whole fields.
  Values on_all_rows(const ir::Region& region, const Values& arguments) {
    return replay_.run(region, arguments, [](Value field, ir::Access) { return field; });
  }

  Values node_results(const Op& op, const Values& reduced) {
    const std::string space = ir::row_space(program_, op);
    const auto folds = op.attributes.outputs("row_outputs");
    Values results = on_all_rows(op.regions.back(), reduced);
    for (std::size_t output = 0; output < results.size(); ++output) {
      results[output] = ir::with_rows(results[output], space);
      if (const std::optional<Fold> fold = folds[output]; fold && !space.empty()) {
        results[output] = reduce_rows(results[output], *fold);
      }
    }
    return results;
  }

  /// The edge function with lift. Of the folds over edges only sums stay: the others are kept.
  EdgeResults send(const Op& op, const Values& so_far) {
    const auto folds = op.attributes.outputs("edge_outputs");
    const Values sent = replay_.run(op.region(ApplyRegion::edge), so_far);
    auto output = sent.end() - std::ssize(folds);
    EdgeResults results{replay_.run(op.region(ApplyRegion::lift), {sent.begin(), output})};
    for (const std::optional<Fold>& fold : folds) {
      results.outputs.push_back({*output++, fold == Fold::sum ? fold : std::nullopt});
    }
    return results;
  }

  ApplyResults as_scan(const Op& op, const Relation& relation) {
    const std::optional<Direction> direction = op.attributes.scan();
    Values initial = on_all_rows(op.region(ApplyRegion::identity), {});
    for (Value& part : initial) {
      part = ir::with_rows(part, relation.destinations.name);
    }
    const auto step = [&](const Values& state) {
      EdgeResults sent = send(op, direction ? state : Values());
      sent.messages = replay_.run(op.region(ApplyRegion::combine), joined(state, sent.messages));
      return sent;
    };
    return scan(relation, initial, step, direction.value_or(Direction::forward));
  }

  /// An apply with a share if the reducer has one or one can be derived, and a scan otherwise.
  ApplyResults reduction(const Op& op) {
    const Relation relation = ir::relation_of(replay_[op.operands[0]]);
    const auto of_pair = [&](ApplyRegion which) {
      return [this, &region = op.region(which)](const Values& left, const Values& right) {
        return replay_.run(region, joined(left, right));
      };
    };
    Reducer reducer;
    reducer.order = op.attributes.order();
    reducer.identity = [&](const Values&) {
      return replay_.run(op.region(ApplyRegion::identity), {});
    };
    if (op.attributes.scan() || any_active(op.region(ApplyRegion::identity).yielded)) {
      return as_scan(op, relation);
    }
    if (!op.region(ApplyRegion::share).yielded.empty()) {
      reducer.combine = of_pair(ApplyRegion::combine);
      reducer.share = of_pair(ApplyRegion::share);
      reducer.prunes = op.attributes.prunes();
      return apply(relation, [&] { return send(op, {}); }, reducer);
    }
    const auto ops = ir::partwise_folds(op.region(ApplyRegion::combine));
    if (!ops) {
      return as_scan(op, relation);
    }
    track_winners(reducer, *ops);
    const auto send_with_ids = [&] {
      EdgeResults sent = send(op, {});
      for (std::size_t part = 0; part < ops->size(); ++part) {
        if ((*ops)[part] != Fold::sum) {
          const Value id = ir::record(recorder_, {.kind = OpKind::edge_id}, {}, {}).front();
          sent.messages.push_back(broadcast(id, sent.messages[part].shape()));
        }
      }
      return sent;
    };
    return apply(relation, send_with_ids, reducer);
  }

  Values apply_results(const Op& op) {
    auto [state, of_edges] = reduction(op);
    const auto folds = op.attributes.outputs("edge_outputs");
    for (std::size_t output = 0; output < folds.size(); ++output) {
      if (const Fold fold = folds[output].value_or(Fold::sum); fold != Fold::sum) {
        of_edges[output] = reduce_rows(of_edges[output], fold);
      }
    }
    const ir::Region& finalize = op.region(ApplyRegion::finalize);
    state.resize(finalize.arguments.size());
    return joined(of_edges, node_results(op, on_all_rows(finalize, state)));
  }

  const ir::Program& program_;
  std::vector<bool> active_;
  ir::Recorder recorder_;
  ir::Replay replay_;
};

} // namespace

ir::Program unfuse(const ir::Program& program, const std::vector<std::size_t>& wrt) {
  return Unfuser(program, wrt).run();
}

} // namespace tiga::passes
