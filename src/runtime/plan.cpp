#include "runtime/plan.hpp"

#include <fmt/ranges.h>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {

Plan::Plan(const Environment& environment, const ir::Program& program, const Graphs& graphs,
           const Executor& executor)
    : environment_(environment), scheduler_(environment.comm, environment.trace) {
  const double began = now();
  program_ = executor.transform(program);
  const std::vector<KernelRequest> requests = Planner(*this, executor).plan(graphs);
  const double planned = now();
  kernels_ = executor.compile(program_, requests);
  // Otherwise a rank that is ready sooner would count its wait for the others as computing.
  comm::barrier(environment.comm, "compiled");
  const double compiled = now();
  statistics_.prepare_seconds = planned - began;
  statistics_.compile_seconds = compiled - planned;
  environment.trace.add("prepare", began, planned);
  environment.trace.add("compile", planned, compiled);
}

void Plan::bind(const Tensors& inputs) {
  for (const auto& given : inputs) {
    if (std::ranges::find(inputs_, given.first, &Port::name) == inputs_.end()) {
      reject("the program has no input {}", excerpt(given.first));
    }
  }
  for (const Port& port : inputs_) {
    const auto given = inputs.find(port.name);
    if (given == inputs.end()) {
      reject("the input {} is missing", excerpt(port.name));
    }
    const Tensor& tensor = given->second;
    if (tensor.dtype() != port.dtype || tensor.shape() != port.shape) {
      reject("the input {} must be {}{} on rank {}, but is {}{}", excerpt(port.name),
             name_of(port.dtype), port.shape, environment_.comm.rank(), name_of(tensor.dtype()),
             tensor.shape());
    }
    if (tensor.buffer().device() != Device()) {
      reject("the input {} is not in host memory", excerpt(port.name));
    }
    *port.buffer = tensor.buffer();
  }
}

Tensors Plan::run(const Tensors& inputs) {
  const double began = now();
  const double arranged_before = scheduler_.arranging_seconds();
  bind(inputs);
  Tensors outputs;
  for (const Port& port : outputs_) {
    *port.buffer =
        outputs.emplace(port.name, Tensor(port.dtype, port.shape)).first->second.buffer();
  }
  scheduler_.run(tasks_);
  for (const std::vector<Port>* ports : {&inputs_, &outputs_}) {
    for (const Port& port : *ports) {
      *port.buffer = {};
    }
  }
  const double arranging = scheduler_.arranging_seconds() - arranged_before;
  statistics_.prepare_seconds += arranging;
  statistics_.compute_seconds += now() - began - arranging;
  return outputs;
}

} // namespace tiga::runtime
