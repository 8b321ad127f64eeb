// A loop whose step is one apply runs several steps over blocks that stay in cache.

#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "comm/collectives.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {
namespace {

graph::BlockGraph::Bytes bytes_of_a_step(const ir::Program& program, const ir::Op& apply,
                                         const graph::Layout& layout) {
  const int index_bytes = layout.kind == graph::LayoutKind::sliced ? 2 : 4;
  graph::BlockGraph::Bytes bytes{traits_of(layout).has_patterns ? 0 : index_bytes, 0};
  for (const ir::Read& read : ir::reads_of(program, apply)) {
    if (const ir::TensorType& type = program.tensor(read.value); type.has_rows()) {
      (read.access == ir::Access::edge ? bytes.of_edge : bytes.of_row) +=
          static_cast<std::int64_t>(type.item_bytes());
    }
  }
  for (const ir::ValueId result : apply.results) {
    bytes.of_row += static_cast<std::int64_t>(program.tensor(result).item_bytes());
  }
  return bytes;
}

} // namespace

/// Whether nothing but the blocks' own rows passes from step to step. All ranks decide this alike.
bool Planner::can_run_as_wavefront(const ir::Op& loop, const Step& step) const {
  const ir::Region& body = loop.regions.back();
  if (loop.kind != ir::OpKind::repeat || !executor_.takes_turns() || body.ops.size() != 1 ||
      body.ops[0].kind != ir::OpKind::apply) {
    return false;
  }
  const ir::Op& apply = body.ops[0];
  const BoundRelation& relation = relations_.at(apply.operands[0]);
  const auto is_by_row = [&](ir::ValueId result) {
    return program_.tensor(result).space == ir::row_space(program_, apply);
  };
  const auto has = [&](TaskKind kind) {
    return std::ranges::count(step.tasks, kind, &Task::kind) > 0;
  };
  const auto& patterns = relation.graph->local().csr.patterns;
  return !(patterns && patterns->ranges > 0) && has(TaskKind::interior) && !has(TaskKind::copy) &&
         !has(TaskKind::arrange) && !relation.transposed && !relation.order->by_degree &&
         !relation.graph->local().bipartite && std::ranges::all_of(apply.results, is_by_row);
}

void Planner::plan_wavefront(Loop& loop) {
  const std::shared_ptr<Call> call = last_call_;
  const KernelRequest& request = requests_[call->kernel];
  const BoundRelation& relation = relations_.at(request.op->operands[0]);
  const graph::Csr& csr = relation.graph->local().csr;
  const auto bytes = bytes_of_a_step(program_, *request.op, *request.layout);
  const std::int64_t cache = options_.cache_bytes.value_or(cache_bytes_for(thread_count()));
  const bool fits = (csr.edges() * bytes.of_edge) + (csr.rows() * bytes.of_row) <= cache;
  if (comm::all_reduce<std::int32_t>(comm_, fits, Fold::min) != 0) {
    return;
  }
  const Array<std::uint32_t>& sent = relation.order->halo.send_rows;
  const graph::BlockGraph blocks(csr, *request.layout, {sent.begin(), sent.end()}, bytes);
  const int steps = comm::all_reduce(comm_, blocks.best_steps(cache, thread_count()), Fold::max);
  if (steps == 1) {
    return;
  }

  loop.batch->most_steps = steps;
  std::ranges::find(loop.body.tasks, TaskKind::interior, &Task::kind)->start =
      [&plan = plan_, call, batch = loop.batch, order = blocks.wavefront(steps, thread_count()),
       step = Step{{}, loop.body.state, loop.body.next, {}},
       arguments = std::array{call->arguments, call->arguments}]() mutable {
        const auto take = [&](std::span<const graph::Turn> turns) {
          plan.kernels_[call->kernel]->take_turns(turns, arguments,
                                                  [&] { plan.scheduler_.drive(); });
        };
        if (batch->step == 0) {
          for (KernelArguments& each : arguments) {
            each = call->pointed(Phase::interior);
            step.swap_state();
          }
          for (const graph::Round& round : order.ahead) {
            take({round.begin(),
                  std::ranges::lower_bound(round, batch->steps, {}, &graph::Turn::step)});
          }
        }
        take(order.rest[batch->step]);
      };
}

} // namespace tiga::runtime
