#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "passes/activity.hpp"
#include "passes/passes.hpp"
#include "passes/pullback.hpp"

namespace tiga::passes {
namespace {

/// A derivative of a derivative can find the name that it wants taken.
std::string unused_name(std::string name, const std::vector<std::string>& taken) {
  while (std::ranges::find(taken, name) != taken.end()) {
    name += '\'';
  }
  return name;
}

/// Whether the backward pass is given the operation's results, and does not compute them again.
bool is_saved(const ir::Op& op) {
  const bool marked = op.kind == ir::OpKind::scalar && op.scalar == ir::ScalarOp::checkpoint;
  return marked || op.kind == ir::OpKind::apply || op.kind == ir::OpKind::reduce_rows ||
         op.kind == ir::OpKind::all_reduce || op.is_loop();
}

/// Fills in the two halves of `joint`, whose first operations are those of `forward`.
Derivative split(ir::Program forward, const ir::Program& joint) {
  ir::Program backward = joint;
  backward.body.ops.clear();
  ir::ValueIds candidates;
  for (std::size_t index = 0; index < joint.body.ops.size(); ++index) {
    const ir::Op& op = joint.body.ops[index];
    if (index < forward.body.ops.size() && is_saved(op)) {
      candidates = ir::joined(candidates, op.results);
    } else if (op.kind != ir::OpKind::require) {
      backward.body.ops.push_back(op);
    }
  }
  backward = remove_dead_code(std::move(backward));
  const std::vector<int> uses = ir::count_uses(backward);
  for (const ir::ValueId value : candidates) {
    if (uses[value] > 0) {
      const std::string name = unused_name(fmt::format("saved.{}", value),
                                           ir::joined(forward.output_names, backward.input_names));
      forward.output_names.push_back(name);
      forward.body.yielded.push_back(value);
      backward.input_names.push_back(name);
      backward.body.arguments.push_back(value);
    }
  }
  return {remove_dead_code(std::move(forward)), std::move(backward), remove_dead_code(joint)};
}

} // namespace

Derivative differentiate(const ir::Program& original, const std::vector<std::size_t>& wrt) {
  const ir::Program program = unfuse(hoist_products(original), wrt);
  const ir::Region& body = program.body;
  ir::Recorder recorder;
  ir::Replay replay(program, recorder);
  replay.copy_inputs();
  const Values outputs = replay.run(body, replay[body.arguments]);
  ir::Program forward = recorder.finish(program.output_names, ir::ids_of(recorder, outputs));

  // What belongs to no operation of the program is put down to its last one.
  const ir::Op no_operation;
  const ir::Recorder::Attribution made_for(recorder,
                                           body.ops.empty() ? no_operation : body.ops.back());
  const std::vector<bool> active = active_values(program, wrt);
  Pullback pullback(program, active, replay);
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    if (is_floating(outputs[output].dtype())) {
      const std::string name =
          unused_name(program.output_names[output] + ".cotangent", recorder.program().input_names);
      pullback.add(body.yielded[output],
                   {recorder, recorder.add_input(name, ir::type_of(outputs[output]))});
    }
  }
  pullback.sweep(body);

  std::vector<std::string> names;
  ir::ValueIds gradients;
  for (const std::size_t input : wrt) {
    const ir::ValueId value = body.arguments[input];
    names.push_back(program.input_names[input] + ".gradient");
    gradients.push_back(cast(pullback.find_or_zero(value), program.tensor(value).dtype).id());
  }
  return split(std::move(forward), recorder.finish(std::move(names), std::move(gradients)));
}

} // namespace tiga::passes
