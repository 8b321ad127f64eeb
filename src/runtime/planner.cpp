#include "runtime/planner.hpp"

#include "base/budget.hpp"
#include "base/fail.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"
#include "kernels/loop_ir.hpp"
#include "runtime/paging.hpp"

namespace tiga::runtime {
namespace {

using ir::OpKind;
using ir::ValueId;

void check_graphs(const ir::Program& program, const Graphs& graphs) {
  std::size_t relations = 0;
  for (std::size_t input = 0; input < program.input_names.size(); ++input) {
    const std::string& name = program.input_names[input];
    const auto* type = std::get_if<ir::RelationType>(&program.types[program.body.arguments[input]]);
    if (type == nullptr) {
      continue;
    }
    ++relations;
    const auto graph = graphs.find(name);
    if (graph == graphs.end()) {
      reject("the program needs a graph named {}", excerpt(name));
    }
    if (const partition::LocalGraph& local = graph->second->local();
        local.bipartite && type->sources == type->destinations) {
      reject("the program needs a square graph as {}, but it has {} rows and {} columns",
             excerpt(name), local.destinations.ownership().total(),
             local.sources.ownership().total());
    }
  }
  if (relations != graphs.size()) {
    reject("the program takes {} graphs, but {} were given", relations, graphs.size());
  }
}

} // namespace

Planner::Planner(Plan& plan, const ExecutableOptions& options)
    : plan_(plan), program_(plan.compilation_->program()), executor_(plan.executor()),
      device_(executor_.device()), comm_(plan.environment_.comm), options_(options),
      loops_(std::ranges::any_of(program_.body.ops, &ir::Op::is_loop)),
      uses_(ir::count_uses(program_)), homes_(program_.types.size()), spaces_{{"", Rows{1}}},
      open_(1) {}

std::vector<KernelRequest> Planner::plan(const Graphs& graphs) {
  comm::require_same(comm_, "the program or the kind of device",
                     fmt::format("{} {}", plan_.compilation_->signature(), device_.is_gpu()));
  comm::agree(comm_, [&] { check_graphs(program_, graphs); });
  const auto is_paged = [](const auto& named) { return named.second->local().stored.has_value(); };
  pages_ = graphs.empty() ? !loops_ : std::ranges::all_of(graphs, is_paged);
  bind_relations(graphs);
  choose_node_orders();
  for (const auto& [name, tensor] : options_.fixed) {
    if (std::ranges::count(program_.input_names, name) == 0) {
      reject("the program has no input {}", excerpt(name));
    }
  }
  const ir::Region& body = program_.body;
  for (std::size_t input = 0; input < body.arguments.size(); ++input) {
    if (!relations_.contains(body.arguments[input])) {
      plan_input(body.arguments[input], program_.input_names[input]);
    }
  }
  plan_region(body);
  for (std::size_t output = 0; output < body.yielded.size(); ++output) {
    plan_output(body.yielded[output], program_.output_names[output]);
  }
  plan_.tasks_ = std::move(open_[0].tasks);
  plan_.description_.tasks = std::move(open_[0].outline);
  return std::move(requests_);
}

std::size_t Planner::bytes_of(ValueId value) const {
  const ir::TensorType& type = program_.tensor(value);
  return element_count({rows_of(type.space).count, type.item_size()}) * size_of(type.dtype);
}

bool Planner::is_pageable(ValueId value) const {
  return pages_ && program_.tensor(value).has_rows();
}

Buffer* Planner::new_buffer(std::size_t bytes, bool pageable) {
  const bool to_disk = pageable && overflows(tier_of(device_), bytes);
  return &plan_.buffers_.emplace_back(
      device::lasting_buffer(to_disk ? Device::disk() : device_, bytes));
}

Buffer* Planner::new_transient(std::size_t bytes, bool pageable) {
  Buffer* buffer = plan_.transients_.emplace_back(&plan_.buffers_.emplace_back());
  unallocated_.push_back({buffer, bytes, pageable});
  return buffer;
}

Buffer* Planner::new_scratch(std::size_t bytes, bool pageable) {
  return loops_ ? new_buffer(bytes, pageable) : new_transient(bytes, pageable);
}

Buffer* Planner::new_home(ValueId value) {
  homes_[value] = {new_scratch(bytes_of(value), is_pageable(value)), open_.size() - 1, true};
  return homes_[value].buffer;
}

Buffer* Planner::copy_of(ValueId value) {
  Buffer* copy = new_buffer(bytes_of(value), is_pageable(value));
  add_task({TaskKind::copy,
            [copy, original = homes_[value].buffer] { device::copy(*copy, *original); }});
  return copy;
}

std::size_t Planner::add_task(Task task, std::string_view note, std::optional<std::size_t> depth) {
  const std::size_t level = depth.value_or(open_.size() - 1);
  OpenGraph& graph = open_[level];
  graph.outline += fmt::format("{}{}{}{}\n", std::string(2 * level, ' '), name_of(task.kind),
                               note.empty() ? "" : ": ", note);
  task.allocates = std::exchange(unallocated_, {});
  graph.tasks.push_back(std::move(task));
  return graph.tasks.size() - 1;
}

Plan::Port Planner::port_for(ValueId value, const std::string& name) {
  const ir::TensorType& type = program_.tensor(value);
  Shape shape = type.shape;
  if (type.has_rows()) {
    shape.insert(shape.begin(), rows_of(type.space).count);
  }
  return {name,
          type.dtype,
          shape,
          nullptr,
          true,
          kernels::alignment_for(type.item_bytes()),
          is_pageable(value)};
}

void Planner::plan_input(ValueId value, const std::string& name) {
  const ir::TensorType& type = program_.tensor(value);
  Plan::Port port = port_for(value, name);
  Buffer* given = port.buffer = &plan_.buffers_.emplace_back();
  port.needed = uses_[value] > 0;
  homes_[value] = {given};
  if (const auto fixed = options_.fixed.find(name); fixed != options_.fixed.end()) {
    plan_.bind(port, fixed->second);
    homes_[value].fixed = true;
  } else {
    plan_.inputs_.push_back(port);
  }
  if (const IndexArray old_rows = rows_of(type.space).old_rows; port.needed && !old_rows.empty()) {
    add_task({TaskKind::copy,
              [given, old_rows, renumbered = new_home(value), bytes = type.item_bytes()] {
                device::gather_rows(*renumbered, *given, old_rows, bytes);
              }},
             name);
  }
}

void Planner::plan_output(ValueId value, const std::string& name) {
  const ir::TensorType& type = program_.tensor(value);
  const IndexArray old_rows = rows_of(type.space).old_rows;
  Home& home = homes_[value];
  Buffer*& output = plan_.outputs_.emplace_back(port_for(value, name)).buffer;
  if (!loops_ && old_rows.empty() && std::exchange(home.refilled, false)) {
    output = home.buffer; // the run's own, and no other output's
    return;
  }
  output = new_transient(bytes_of(value), is_pageable(value));
  add_task({TaskKind::copy,
            [output, computed = home.buffer, old_rows, bytes = type.item_bytes()] {
              device::scatter_rows(*output, *computed, old_rows, bytes);
            }},
           name);
}

void Planner::plan_region(const ir::Region& region) {
  for (const ir::Op& op : region.ops) {
    switch (op.kind) {
    case OpKind::apply:
      follows_frontier(op) ? plan_frontier(op) : plan_apply(op);
      break;
    case OpKind::repeat:
    case OpKind::while_loop:
      plan_loop(op);
      break;
    case OpKind::reverse:
      plan_reverse(op);
      break;
    case OpKind::all_reduce:
      plan_all_reduce(op);
      break;
    case OpKind::in_degree:
    case OpKind::out_degree:
      plan_degree(op);
      break;
    case OpKind::least_in_component:
      plan_components(op);
      break;
    case OpKind::regroup:
      plan_regroup(op);
      break;
    case OpKind::require:
      plan_require(op);
      break;
    case OpKind::transpose:
      break;
    default:
      plan_map(op);
    }
    if (!loops_) {
      free_after_last_use(op);
    }
  }
}

void Planner::plan_map(const ir::Op& op) {
  const std::string space = ir::row_space(program_, op);
  const std::int64_t rows = rows_of(space).count;
  const auto call = make_call({&op, rows, nullptr, {}});
  const auto run = [&plan = plan_, &op, rows, kernel = call->kernel,
                    arrays = Arrays{call->inputs, call->results},
                    at_once = launcher(call, Phase::whole)] {
    const auto is_on_disk = [](const Buffer* array) { return array->device().is_disk(); };
    if (std::ranges::any_of(arrays.inputs, is_on_disk) ||
        std::ranges::any_of(arrays.results, is_on_disk)) {
      run_in_windows(plan.compilation_->program(), op, *plan.routines_[kernel], rows, arrays,
                     plan.executor().device());
    } else {
      at_once();
    }
  };
  add_task({TaskKind::map, run}, space);
}

void Planner::free_after_last_use(const ir::Op& op) {
  const auto use = [&](const ir::ValueIds& values) {
    for (const ValueId value : values) {
      if (--uses_[value] == 0 && homes_[value].refilled) {
        open_[0].tasks.back().frees.push_back(homes_[value].buffer);
      }
    }
  };
  use(op.operands);
  for (const ir::Region& region : op.regions) {
    ir::walk(region, [&](const ir::Op& inner) { use(inner.operands); });
    use(region.yielded);
  }
}

std::shared_ptr<Planner::Call> Planner::make_call(const KernelRequest& request,
                                                  std::vector<const Buffer*> results) {
  auto call = last_call_ = std::make_shared<Call>();
  call->kernel = requests_.size();
  requests_.push_back(request);
  for (const ir::Read& read : ir::reads_of(program_, *request.op)) {
    const bool by_slot = request.traits.fields_by_slot && read.access == ir::Access::edge;
    call->inputs.push_back(by_slot ? arranged(read.value, *request.layout)
                                   : homes_[read.value].buffer);
  }
  for (const ValueId result : std::span(request.op->results).subspan(results.size())) {
    results.push_back(new_home(result));
  }
  call->results = std::move(results);
  call->ghosts.fill(std::vector<const Buffer*>(call->inputs.size()));
  call->arguments.inputs.resize(call->inputs.size());
  call->arguments.results.resize(call->results.size());
  return call;
}

const KernelArguments& Planner::Call::pointed(Phase phase) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Buffer* beside = ghosts[phase == Phase::boundary ? 1 : 0][index];
    arguments.inputs[index] = {inputs[index]->data(), beside == nullptr ? nullptr : beside->data()};
  }
  std::ranges::transform(results, arguments.results.begin(), &Buffer::data);
  return arguments;
}

std::function<void()> Planner::launcher(std::shared_ptr<Call> call, Phase phase) {
  return [&plan = plan_, call = std::move(call), phase] {
    plan.kernels_[call->kernel]->launch(phase, call->pointed(phase),
                                        [&] { plan.scheduler_.drive(); });
  };
}

} // namespace tiga::runtime
