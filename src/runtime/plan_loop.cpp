// A loop is planned once and replayed.

#include <algorithm>

#include "base/fail.hpp"
#include "kernels/kernel_writer.hpp"
#include "runtime/planner.hpp"
#include "runtime/reverse_loop.hpp"

namespace tiga::runtime {
namespace {

/// Whether a map computes a part of the next state, and nothing reads the present one after it. A
/// map of single numbers has read all of a row before it writes any.
bool can_overwrite(const ir::Program& program, const ir::Region& body, std::size_t part) {
  const ir::ValueId present = body.arguments[part];
  const ir::ValueId next = body.yielded[part];
  const auto maker = std::ranges::find_if(
      body.ops, [&](const ir::Op& op) { return std::ranges::contains(op.results, next); });
  const auto reads_it = [&](const ir::Op& op) {
    return std::ranges::contains(ir::inputs_of(op), present);
  };
  return maker != body.ops.end() && maker->kind == ir::OpKind::map &&
         program.tensor(next).has_rows() &&
         kernels::only_single_elements(program, maker->regions) &&
         !std::ranges::contains(body.yielded, present) &&
         std::ranges::count(body.yielded, next) == 1 &&
         std::none_of(maker + 1, body.ops.end(), reads_it);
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

/// The values that the region yields replace the last of its `arguments`, unless it is a condition.
Step Planner::plan_step(const ir::Region& region, const std::vector<Buffer*>& arguments,
                        bool is_condition, std::string& outline) {
  open_.emplace_back();
  for (std::size_t index = 0; index < region.arguments.size(); ++index) {
    homes_[region.arguments[index]] = {arguments[index], open_.size() - 1, false};
  }
  plan_region(region);
  Step step;
  for (std::size_t part = 0; !is_condition && part < region.yielded.size(); ++part) {
    const Home& home = homes_[region.yielded[part]];
    Buffer* old = arguments[region.arguments.size() - region.yielded.size() + part];
    const bool spare = home.refilled && home.depth + 1 == open_.size() &&
                       std::ranges::count(step.next, home.buffer) == 0;
    step.state.push_back(old);
    step.next.push_back(home.buffer == old || spare ? home.buffer : copy_of(region.yielded[part]));
  }
  step.tasks = std::move(open_.back().tasks);
  outline += open_.back().outline;
  open_.pop_back();
  return step;
}

void Planner::add_loop(const ir::Op& op, const Step& last, std::function<void()> run,
                       std::string_view note, const std::string& outline) {
  for (std::size_t part = 0; part < last.state.size(); ++part) {
    homes_[op.results[part]] = {last.state[part], open_.size() - 1, true};
  }
  add_task({TaskKind::loop, std::move(run)}, note);
  open_.back().outline += outline;
}

void Planner::plan_reverse(const ir::Op& op) {
  const std::vector<Buffer*> arguments = take_initial_state(op);
  const ir::ValueIds& state = op.regions[0].arguments;
  const auto is_read = [&](ir::ValueId argument) { return uses_[argument] > 0; };
  std::string outline;
  ReverseLoop loop{
      &op,
      homes_[op.operands[0]].buffer,
      {},
      {},
      std::ranges::any_of(std::span(op.regions[1].arguments).first(state.size()), is_read),
      {}};
  if (loop.reads_state) {
    loop.forward = plan_step(op.regions[0], arguments, false, outline);
  }
  loop.backward = plan_step(op.regions[1], arguments, false, outline);
  for (const ir::ValueId part : state) {
    loop.is_pageable.push_back(is_pageable(part));
  }
  const auto run = [&plan = plan_, loop] {
    loop.run(plan.environment_.comm, plan.scheduler_, plan.executor().device());
  };
  add_loop(op, loop.backward, run, "in reverse", outline);
}

void Planner::plan_loop(const ir::Op& op) {
  const std::vector<Buffer*> state = take_initial_state(op);
  const bool is_outermost = open_.size() == 1;
  std::string outline;
  Loop loop{.op = &op,
            .bound = homes_[op.operands[0]].buffer,
            .steps = new_buffer(sizeof(std::int64_t)),
            .live = new_buffer(sizeof(bool)),
            .reports = is_outermost && plan_.environment_.progress,
            .is_paged = std::ranges::any_of(relations_, [](const auto& bound) {
              return bound.second.graph->local().stored.has_value();
            })};
  if (op.kind == ir::OpKind::while_loop) {
    const ir::ValueId goes_on = op.regions.front().yielded[0];
    loop.condition = plan_step(op.regions.front(), state, true, outline).tasks;
    loop.goes_on = homes_[goes_on].buffer;
    loop.may_disagree = comm_.size() > 1 && passes::values_that_differ(program_)[goes_on];
    homes_[op.results.back()] = {loop.steps, open_.size() - 1, true};
  }
  loop.body = plan_step(op.regions.back(), state, false, outline);
  // That spares the processor reading a line only to write it. A GPU takes its inputs as constant.
  for (std::size_t part = 0; !device_.is_gpu() && !pages_ && part < state.size(); ++part) {
    if (can_overwrite(program_, op.regions.back(), part)) {
      loop.body.in_place.push_back(part);
    }
  }
  if (can_run_as_wavefront(op, loop.body)) {
    plan_wavefront(loop);
  }
  if (is_outermost && plan_.environment_.keeper != nullptr) {
    loop.number = outermost_loops_++;
    for (std::size_t part = 0; part < state.size(); ++part) {
      const ir::TensorType& type = program_.tensor(op.results[part]);
      loop.kept.push_back({type, state[part], rows_of(type.space).old_rows});
    }
  }
  const auto run = [&plan = plan_, loop, is_outermost] {
    const std::int64_t steps = loop.run(plan.environment_, plan.scheduler_);
    plan.statistics_.steps += is_outermost ? steps : 0;
  };
  const std::int64_t batch = loop.batch->most_steps;
  add_loop(op, loop.body, run, batch > 1 ? fmt::format("a wavefront of {} steps", batch) : "",
           outline);
}

} // namespace tiga::runtime
