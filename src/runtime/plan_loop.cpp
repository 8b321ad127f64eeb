// A loop is planned once and replayed.

#include "runtime/loop.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {

std::vector<Buffer*> Planner::take_initial_state(const ir::Op& loop) {
  std::vector<Buffer*> state;
  for (const ir::ValueId initial : std::span(loop.operands).subspan(1)) {
    const Home& home = homes_[initial];
    const bool spare = home.refilled && home.depth + 1 == open_.size() && uses_[initial] == 1;
    state.push_back(spare ? home.buffer : copy_of(initial));
  }
  return state;
}

Planner::OpenGraph Planner::plan_loop_region(const ir::Region& region,
                                             const std::vector<Buffer*>& state,
                                             FunctionRef<void()> finish) {
  open_.emplace_back();
  for (std::size_t index = 0; index < state.size(); ++index) {
    homes_[region.arguments[index]] = {state[index], open_.size() - 1, false};
  }
  plan_region(region);
  finish();
  OpenGraph planned = std::move(open_.back());
  open_.pop_back();
  return planned;
}

void Planner::plan_loop(const ir::Op& op) {
  const std::vector<Buffer*> state = take_initial_state(op);
  OpenGraph condition;
  const Buffer* goes_on = nullptr;
  Buffer* steps = new_buffer(sizeof(std::int64_t));
  if (op.kind == ir::OpKind::while_loop) {
    condition = plan_loop_region(op.regions.front(), state, [] {});
    goes_on = homes_[op.regions.front().yielded[0]].buffer;
    homes_[op.results.back()] = {steps, open_.size() - 1, true};
  }

  std::vector<Buffer*> next;
  OpenGraph body = plan_loop_region(op.regions.back(), state, [&] {
    for (const ir::ValueId value : op.regions.back().yielded) {
      const Home& home = homes_[value];
      const bool unchanged = home.buffer == state[next.size()];
      const bool spare = home.refilled && home.depth + 1 == open_.size() &&
                         std::ranges::find(next, home.buffer) == next.end();
      next.push_back(unchanged || spare ? home.buffer : copy_of(value));
    }
  });
  for (std::size_t index = 0; index < state.size(); ++index) {
    homes_[op.results[index]] = {state[index], open_.size() - 1, true};
  }

  Loop loop{.op = &op,
            .condition = std::move(condition.tasks),
            .body = std::move(body.tasks),
            .state = state,
            .next = next,
            .bound = homes_[op.operands[0]].buffer,
            .goes_on = goes_on,
            .steps = steps,
            .live = new_buffer(sizeof(bool)),
            .reports = open_.size() == 1 && plan_.environment_.progress,
            .is_paged = std::ranges::any_of(relations_, [](const auto& bound) {
              return bound.second.graph->local().stored.has_value();
            })};
  add_task({TaskKind::loop, [&plan = plan_, loop = std::move(loop)] {
              loop.run(plan.environment_, plan.scheduler_);
            }});
  open_.back().outline += condition.outline + body.outline;
}

} // namespace tiga::runtime
