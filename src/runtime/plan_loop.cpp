// A loop is planned once and replayed. Each step ends by swapping the new state with the old.

#include "base/fail.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {
namespace {

template <class T> T& scalar_in(const Buffer* buffer) {
  return *reinterpret_cast<T*>(buffer->data());
}

} // namespace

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

  const bool reports = open_.size() == 1 && plan_.environment_.progress;
  add_task({TaskKind::loop, [&plan = plan_, &op, condition = std::move(condition.tasks),
                             body = std::move(body.tasks), state, next, goes_on, steps, reports,
                             bound = homes_[op.operands[0]].buffer] {
              const std::int64_t limit = scalar_in<std::int64_t>(bound);
              if (limit < 0) {
                reject("{}: its bound is {}, but cannot be negative", ir::describe(op), limit);
              }
              auto& done = scalar_in<std::int64_t>(steps);
              for (done = 0; done < limit; ++done) {
                plan.scheduler_.run(condition);
                if (goes_on != nullptr && !scalar_in<bool>(goes_on)) {
                  break;
                }
                plan.scheduler_.run(body);
                for (std::size_t index = 0; index < state.size(); ++index) {
                  std::swap(*state[index], *next[index]);
                }
                if (reports) {
                  plan.environment_.progress("iterating", done + 1, goes_on == nullptr ? limit : 0);
                }
              }
            }});
  open_.back().outline += condition.outline + body.outline;
}

} // namespace tiga::runtime
