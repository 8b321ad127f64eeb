#include "runtime/apply_steps.hpp"

#include "device/memory.hpp"
#include "runtime/paging.hpp"

namespace tiga::runtime {

ApplySteps::ApplySteps(const Executor& executor, const ir::Program& program, const ir::Op& apply,
                       bool with_positions)
    : device_(executor.device()), with_positions_(with_positions),
      code_(passes::continued(program, apply)) {
  for (const ir::Op& op : code_.program.body.ops) {
    routines_.push_back(executor.compile(
        code_.program, op, {.edge_id_bytes = with_positions ? sizeof(std::int64_t) : 0}));
  }
}

std::size_t ApplySteps::state_bytes() const {
  std::size_t bytes = 0;
  for (const ir::ValueId state : code_.carried) {
    bytes += code_.program.tensor(state).item_bytes();
  }
  return bytes;
}

std::vector<Buffer> ApplySteps::new_states(std::int64_t rows) const {
  std::vector<Buffer> states;
  for (const ir::ValueId state : code_.carried) {
    states.push_back(
        device::passing_buffer(device_, rows * code_.program.tensor(state).item_bytes()));
  }
  return states;
}

std::vector<Buffer> ApplySteps::part(std::vector<Buffer> states, std::int64_t first,
                                     std::int64_t rows) const {
  for (std::size_t index = 0; index < states.size(); ++index) {
    const std::size_t bytes = code_.program.tensor(code_.carried[index]).item_bytes();
    states[index] = states[index].slice(first * bytes, rows * bytes);
  }
  return states;
}

void ApplySteps::launch(std::size_t step, std::int64_t rows, const graph::Page* page, Inputs inputs,
                        const std::vector<Buffer>& states,
                        const std::vector<Buffer>& results) const {
  const std::vector<ir::Op>& ops = code_.program.body.ops;
  const auto made = std::span(ops[0].results).last(code_.carried.size());
  for (std::size_t index = 0; index < states.size(); ++index) {
    inputs[{code_.carried[index], ir::Access::row}] = states[index];
    inputs[{made[index], ir::Access::row}] = states[index];
  }
  launch_once(
      code_.program, ops[step], *routines_[step], rows, page == nullptr ? nullptr : &page->layout,
      page != nullptr && with_positions_ ? page->first_edge : 0,
      [&](const ir::Read& read) { return inputs.at(read); }, results);
}

void ApplySteps::advance(const graph::Page& page, bool resumes, const Inputs& inputs,
                         const std::vector<Buffer>& before,
                         const std::vector<Buffer>& results) const {
  launch(resumes ? 1 : 0, page.rows, &page, inputs, before, results);
}

void ApplySteps::finish(std::int64_t rows, const Inputs& inputs, const std::vector<Buffer>& states,
                        const std::vector<Buffer>& results) const {
  if (routines_.size() > 2) {
    launch(2, rows, nullptr, inputs, states, results);
  }
}

} // namespace tiga::runtime
