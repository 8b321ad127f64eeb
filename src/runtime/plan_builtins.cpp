// The operations that the runtime does itself, without a kernel.

#include <algorithm>

#include "base/fail.hpp"
#include "comm/collectives.hpp"
#include "device/memory.hpp"
#include "runtime/components.hpp"
#include "runtime/page_halo.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {

using ir::OpKind;

void Planner::plan_degree(const ir::Op& op) {
  const BoundRelation& relation = relations_.at(op.operands[0]);
  Buffer degrees = (op.kind == OpKind::in_degree) != relation.transposed
                       ? relation.graph->in_degrees()
                       : relation.graph->out_degrees();
  if (const IndexArray old_rows(relation.order->renumbering.old_rows); !old_rows.empty()) {
    degrees = gathered(degrees, old_rows, sizeof(std::int64_t), {});
  }
  const bool stays = pages_ && degrees.device().is_disk();
  Buffer* buffer = &plan_.buffers_.emplace_back(stays ? degrees : degrees.to(device_));
  homes_[op.results[0]] = {buffer};
}

void Planner::plan_all_reduce(const ir::Op& op) {
  struct Part {
    const Buffer* operand;
    const Buffer* result;
    std::size_t offset;
  };
  std::vector<Part> parts;
  std::size_t bytes = 0;
  for (std::size_t index = 0; index < op.operands.size(); ++index) {
    parts.push_back({homes_[op.operands[index]].buffer, new_home(op.results[index]), bytes});
    bytes += bytes_of(op.results[index]);
  }
  add_task({TaskKind::all_reduce,
            [&comm = comm_, parts, values = new_buffer(bytes), scratch = new_buffer(bytes),
             dtype = program_.tensor(op.results[0]).dtype, fold = op.attributes.fold()] {
              for (const Part& part : parts) {
                device::copy(values->slice(part.offset, part.result->size()), *part.operand);
              }
              comm::all_reduce(comm, *values, *scratch, dtype, fold);
              for (const Part& part : parts) {
                device::copy(*part.result, values->slice(part.offset, part.result->size()));
              }
            }});
}

void Planner::plan_components(const ir::Op& op) {
  add_task(
      {TaskKind::components,
       [&environment = plan_.environment_, &graph = relations_.at(op.operands[0]).graph->local(),
        labels = homes_[op.operands[1]].buffer, least = new_home(op.results[0])] {
         const Buffer on_host = least->device().is_gpu() ? labels->to({}) : *least;
         if (!least->device().is_gpu()) {
           device::copy(on_host, *labels);
         }
         lower_to_components(environment.comm, graph, environment.trace, on_host);
         if (least->device().is_gpu()) {
           device::copy(*least, on_host);
         }
       }});
}

void Planner::plan_regroup(const ir::Op& op) {
  if (bytes_of(op.operands[0]) != bytes_of(op.results[0])) {
    reject("{}: its operand has {} bytes, and its result {}", ir::describe(op),
           bytes_of(op.operands[0]), bytes_of(op.results[0]));
  }
  add_task({TaskKind::copy, [from = homes_[op.operands[0]].buffer, to = new_home(op.results[0])] {
              device::copy(*to, *from);
            }});
}

void Planner::plan_require(const ir::Op& op) {
  std::vector<const Buffer*> operands;
  for (const ir::ValueId operand : op.operands) {
    operands.push_back(homes_[operand].buffer);
  }
  const auto check = [&op, operands] {
    if (device::value_in<bool>(*operands[0])) {
      return;
    }
    std::string message = op.attributes.text("message");
    std::ranges::replace_if(message, [](unsigned char letter) { return letter < ' '; }, '?');
    for (const Buffer* number : std::span(operands).subspan(1)) {
      if (const std::size_t place = message.find("{}"); place != std::string::npos) {
        message.replace(place, 2, fmt::format("{:.10g}", device::value_in<double>(*number)));
      }
    }
    throw Error(op.attributes.text("error") == "input" ? ErrorKind::input : ErrorKind::failure,
                message);
  };
  add_task({TaskKind::require, [&comm = comm_, check, device = device_] {
              comm.finish(device);
              comm::agree(comm, check);
            }});
}

} // namespace tiga::runtime
