#include "runtime/plan.hpp"

#include <fmt/ranges.h>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "device/memory.hpp"
#include "ir/text.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {
namespace {

bool is_aligned(const Buffer& buffer, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(buffer.data()) % alignment == 0;
}

} // namespace

Plan::Plan(const Environment& environment, std::shared_ptr<Compilation> compilation,
           const Graphs& graphs, const ExecutableOptions& options)
    : environment_(environment), compilation_(std::move(compilation)),
      scheduler_(environment.comm, environment.trace, executor().device()) {
  const double began = now();
  const std::vector<KernelRequest> requests = Planner(*this, options).plan(graphs);
  const double planned = now();
  routines_ = compilation_->routines(requests);
  for (std::size_t index = 0; index < requests.size(); ++index) {
    const KernelRequest& request = requests[index];
    kernels_.push_back(request.is_paged() ? nullptr
                                          : routines_[index]->bind(request.rows, request.layout));
    describe(request, *routines_[index]);
  }
  description_.program = [kept = compilation_] { return ir::print(kept->program()); };
  // Otherwise a rank that is ready sooner would count its wait for the others as computing.
  comm::barrier(environment.comm, "compiled");
  const double compiled = now();
  statistics_.prepare_seconds = planned - began;
  statistics_.compile_seconds = compiled - planned;
  environment.trace.add("prepare", began, planned);
  environment.trace.add("compile", planned, compiled);
}

void Plan::describe(const KernelRequest& request, const Routine& routine) {
  const ir::Op& op = *request.op;
  Schedule& schedule = description_.kernels.emplace_back();
  schedule.operation = ir::name_of(op);
  schedule.source_line = fmt::format("{}:{}", op.location.file, op.location.line);
  schedule.traversal = request.is_paged() ? "pages" : "map";
  schedule.rows = request.rows;
  schedule.code = [kept = compilation_, &routine](CodeKind kind) { return routine.code(kind); };
  if (request.layout != nullptr) {
    schedule.traversal = op.attributes.scan() ? "scan" : name_of(request.layout->kind);
    schedule.blocks = request.layout->blocks;
    const auto folds = op.attributes.outputs("edge_outputs");
    for (std::size_t output = 0; output < folds.size(); ++output) {
      schedule.bytes_per_edge +=
          folds[output] ? 0 : compilation_->program().tensor(op.results[output]).item_bytes();
    }
  }
}

void Plan::check(std::string_view role, const Port& port, const Tensor& given) const {
  if (given.dtype() != port.dtype || given.shape() != port.shape) {
    reject("the {} {} must be {}{} on rank {}, but is {}{}", role, excerpt(port.name),
           name_of(port.dtype), port.shape, environment_.comm.rank(), name_of(given.dtype()),
           given.shape());
  }
}

void Plan::bind(const Port& port, const std::optional<Tensor>& given) const {
  if (!given) {
    if (port.needed) {
      reject("the input {} is missing", excerpt(port.name));
    }
    return;
  }
  check("input", port, *given);
  if (!port.needed) {
    return;
  }
  const Device device = executor().device();
  const bool stays = port.is_pageable && given->device().is_disk();
  *port.buffer = stays ? given->buffer() : given->buffer().to(device);
  if (port.buffer->device().is_gpu() && !is_aligned(*port.buffer, port.alignment)) {
    const Buffer aligned = device::passing_buffer(device, port.buffer->size());
    device::copy(aligned, *port.buffer);
    *port.buffer = aligned;
  }
}

void Plan::release() {
  for (const Port& port : inputs_) {
    *port.buffer = {};
  }
  for (Buffer* buffer : transients_) {
    *buffer = {};
  }
}

std::vector<Tensor> Plan::run(std::span<const std::optional<Tensor>> inputs,
                              std::span<const Tensor> given_outputs) {
  const double began = now();
  const double arranged_before = scheduler_.arranging_seconds();
  struct Releaser {
    Plan& plan;
    ~Releaser() { plan.release(); }
  } const releaser{*this};
  if (inputs.size() != inputs_.size()) {
    reject("the program takes {} tensors, but {} were given", inputs_.size(), inputs.size());
  }
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    bind(inputs_[index], inputs[index]);
  }
  if (!given_outputs.empty() && given_outputs.size() != outputs_.size()) {
    reject("the program has {} outputs, but {} were given", outputs_.size(), given_outputs.size());
  }
  for (std::size_t index = 0; index < given_outputs.size(); ++index) {
    const Port& port = outputs_[index];
    check("output", port, given_outputs[index]);
    *port.buffer = given_outputs[index].buffer();
    if (port.buffer->device() != executor().device() || !is_aligned(*port.buffer, port.alignment)) {
      reject("the output {} must be on {}, at a multiple of {} bytes", excerpt(port.name),
             name_of(executor().device()), port.alignment);
    }
  }
  scheduler_.run(tasks_);
  // A result that a lost peer has spoiled must not reach the caller.
  if (environment_.comm.transport().gpu() && environment_.comm.size() > 1) {
    environment_.comm.finish(executor().device());
  }
  std::vector<Tensor> outputs;
  outputs.reserve(outputs_.size());
  for (const Port& port : outputs_) {
    outputs.emplace_back(port.dtype, port.shape, *port.buffer);
  }
  const double arranging = scheduler_.arranging_seconds() - arranged_before;
  statistics_.prepare_seconds += arranging;
  statistics_.compute_seconds += now() - began - arranging;
  statistics_.overlap_seconds = scheduler_.overlap_seconds();
  return outputs;
}

Tensors Plan::run(const Tensors& inputs) {
  std::vector<std::optional<Tensor>> in_order(inputs_.size());
  for (const auto& [name, tensor] : inputs) {
    const auto port = std::ranges::find(inputs_, name, &Port::name);
    if (port == inputs_.end()) {
      reject("the program has no input {}", excerpt(name));
    }
    in_order[port - inputs_.begin()] = tensor;
  }
  Tensors outputs;
  for (Tensor& output : run(in_order)) {
    outputs.emplace(outputs_[outputs.size()].name, std::move(output));
  }
  return outputs;
}

} // namespace tiga::runtime
