// An apply becomes pack, exchange, interior, unpack and boundary tasks.

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "device/rows.hpp"
#include "runtime/frontier.hpp"
#include "runtime/paged_apply.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {
namespace {

using graph::LayoutKind;

constexpr std::int64_t least_tiled_rows = graph::tile_rows / 8;

std::string describe(const graph::Layout& layout, std::string_view which) {
  return fmt::format("{}{}, {} blocks", name_of(layout.kind), which, layout.blocks);
}

} // namespace

const Buffer* Planner::arranged(ir::ValueId field, const graph::Layout& layout) {
  const Home& home = homes_[field];
  if (!layout.edge_ids) {
    return home.buffer;
  }
  const Buffer*& by_slot = arranged_[{field, &layout}];
  if (by_slot == nullptr) {
    by_slot = new_buffer(layout.edges * program_.tensor(field).item_bytes());
    const auto arrange = [by_slot, given = home.buffer,
                          edge_ids = device::on_device(device_, *layout.edge_ids),
                          bytes = program_.tensor(field).item_bytes()] {
      device::gather_rows(*by_slot, *given, edge_ids, bytes);
    };
    if (home.fixed) {
      arrange();
    } else {
      // It runs where the field is defined, so a field from outside a loop is arranged once.
      add_task({TaskKind::arrange, arrange}, {}, home.depth);
    }
  }
  return by_slot;
}

/// An edge field is worth arranging if it stays the same while the apply runs many times.
bool Planner::is_repeated(const ir::Op& apply) const {
  const auto stays = [&](const ir::Read& read) {
    return read.access != ir::Access::edge || homes_[read.value].fixed;
  };
  return open_.size() > 1 ||
         (options_.repeated && std::ranges::all_of(ir::reads_of(program_, apply), stays));
}

/// On a skewed graph few edges have owned sources, which leaves little to do while ghosts travel.
/// Most edges read a few hubs, so those are waited for, and count as interior. All ranks decide
/// this alike.
bool Planner::sends_hubs_first(const ir::Op& apply) const {
  return relations_.at(apply.operands[0]).order->by_degree && plan_.environment_.overlap &&
         (!comm_.all_share_memory() || (device_.is_gpu() && comm_.size() > 1)) &&
         executor_.choose_layout(program_, apply, is_repeated(apply)) != LayoutKind::rows;
}

KernelRequest Planner::request_for(const ir::Op& apply, Layouts& layouts) {
  const partition::NodeOrder& order = *relations_.at(apply.operands[0]).order;
  const bool repeated = is_repeated(apply);
  const bool hubs_first = sends_hubs_first(apply);
  LayoutKind kind = executor_.choose_layout(program_, apply, repeated);
  // Splitting rows costs a pass over their states, which only a wait for ghosts earns back.
  const auto is_near = [&](const auto& peer) {
    return !device_.is_gpu() && comm_.shares_memory_with(peer.rank);
  };
  if (kind == LayoutKind::split_rows && !hubs_first &&
      (!plan_.environment_.overlap || std::ranges::all_of(order.halo.receives, is_near))) {
    kind = LayoutKind::rows;
  }
  if (const graph::Csr& csr = layouts.csr(); csr.patterns) {
    const bool fills_tiles = csr.patterns->ranges == csr.rows() && csr.rows() >= least_tiled_rows;
    kind =
        fills_tiles && executor_.can_tile(program_, apply) ? LayoutKind::tiles : LayoutKind::rows;
  }
  const graph::Layout& layout = layouts.get(order.renumbering, kind, ir::addresses_edges(apply),
                                            hubs_first ? order.early.ghosts() : 0);
  return {&apply, layouts.csr().rows(), &layout, traits_of(layout, repeated)};
}

std::uint64_t Planner::signature_of(const ir::Op& apply) const {
  return mix(mix(plan_.compilation_->signature(), apply.id),
             relations_.at(apply.operands[0]).graph->key());
}

/// The rows of the `fields` have the types of the values that they are `like`.
Planner::Flight Planner::send_halo(const ir::Op& op, const partition::HaloMap& map,
                                   HaloExchange::Direction direction,
                                   std::vector<const Buffer*> fields, const ir::ValueIds& like) {
  std::vector<std::size_t> row_bytes;
  for (const ir::ValueId value : like) {
    row_bytes.push_back(program_.tensor(value).item_bytes());
  }
  const auto halo =
      std::make_shared<HaloExchange>(comm_, map, direction, row_bytes, signature_of(op), device_);
  const std::size_t pack =
      add_task({TaskKind::pack, [halo, fields = std::move(fields)] { halo->pack(fields); }});
  const auto start = [halo, &sent = plan_.statistics_.halo_bytes] {
    halo->start();
    sent += static_cast<std::int64_t>(halo->bytes_sent());
  };
  const bool forward = direction == HaloExchange::Direction::to_ghosts;
  return {halo,
          add_task({TaskKind::exchange, start, &halo->transfer(), {pack}},
                   fmt::format("{} bytes{}", halo->bytes_sent(), forward ? "" : " to owners"))};
}

/// Sends for the fields that are read by `access`, and points `by_read` at their ghosts.
Planner::Flight Planner::fetch_ghosts(const ir::Op& op, const partition::HaloMap& map,
                                      ir::Access access, std::vector<const Buffer*>& by_read) {
  const std::vector<ir::Read> reads = ir::reads_of(program_, op);
  ir::ValueIds values;
  std::vector<const Buffer*> fields;
  for (const ir::Read& read : reads) {
    if (read.access == access) {
      fields.push_back(homes_[values.emplace_back(read.value)].buffer);
    }
  }
  Flight flight = send_halo(op, map, HaloExchange::Direction::to_ghosts, std::move(fields), values);
  for (std::size_t index = 0, field = 0; index < reads.size(); ++index) {
    if (reads[index].access == access) {
      by_read[index] = &flight.halo->ghosts(field++);
    }
  }
  return flight;
}

std::size_t Planner::add_unpack(const Flight& flight) {
  return add_task(
      {TaskKind::unpack, [halo = flight.halo] { halo->unpack(); }, nullptr, {flight.task}});
}

std::size_t Planner::add_interior(std::function<void()> launch, const Flight& beside,
                                  std::string_view note) {
  Task task{TaskKind::interior, std::move(launch)};
  if (!plan_.environment_.overlap) {
    task.after = {beside.task};
  }
  return add_task(std::move(task), note);
}

void Planner::plan_paged_apply(const ir::Op& op, const graph::StoredRows& stored) {
  const BoundRelation& relation = relations_.at(op.operands[0]);
  const std::shared_ptr<Call> call =
      make_call({&op, rows_of(ir::row_space(program_, op)).count, nullptr,
                 PagedApply::traits_for(op, relation.transposed)});
  const auto apply = std::make_shared<PagedApply>(
      PagedApply::Place{plan_.environment_, executor_, program_, relation.graph->local(), stored,
                        relation.transposed, options_.pages, signature_of(op)},
      op, Arrays{call->inputs, call->results});
  add_task({TaskKind::pages,
            [&plan = plan_, apply, kernel = call->kernel] {
              apply->run(*plan.routines_[kernel], plan.statistics_);
            }},
           relation.transposed ? "transposed" : "");
}

/// Such an apply visits every edge unless the host has a list of them, in this direction.
bool Planner::follows_frontier(const ir::Op& op) const {
  if (!op.has_frontier || device_.is_gpu()) {
    return false;
  }
  const BoundRelation& relation = relations_.at(op.operands[0]);
  return !relation.transposed && !relation.graph->local().stored &&
         !relation.graph->local().csr.patterns;
}

void Planner::plan_frontier(const ir::Op& op) {
  PreparedGraph& graph = *relations_.at(op.operands[0]).graph;
  const passes::Messages& messages = plan_.compilation_->messages_of(op);
  const graph::Layout& layout =
      graph.layouts().get({}, LayoutKind::rows, ir::addresses_edges(op), 0);
  const std::shared_ptr<Call> call =
      make_call({&op, graph.local().rows(), &layout, traits_of(layout)});
  const std::size_t of_messages = requests_.size();
  requests_.push_back({&messages.map, 0, nullptr, {}});
  const std::shared_ptr<Frontier> frontier = Frontier::make(
      {comm_, program_, op, messages, graph, {call->inputs, call->results}, plan_.statistics_});
  add_task({TaskKind::frontier, [frontier] { frontier->restart(); }}, "restart", open_.size() - 2);
  add_task({TaskKind::frontier, [&plan = plan_, frontier, of_apply = call->kernel, of_messages] {
              frontier->step(*plan.kernels_[of_apply], *plan.routines_[of_messages]);
            }});
}

void Planner::plan_apply(const ir::Op& op) {
  const BoundRelation& relation = relations_.at(op.operands[0]);
  if (const std::optional<graph::StoredRows>& stored = relation.graph->local().stored) {
    return plan_paged_apply(op, *stored);
  }
  // The ids of a row's edges lie far apart there, and a gradient tells them by their low 32 bits.
  if (const graph::Csr& csr = relation.graph->local().csr;
      !relation.transposed && csr.moves_edges() && csr.edges() >= std::int64_t{1} << 32 &&
      ir::contains(op.regions[0], ir::OpKind::edge_id)) {
    reject("the gradient of a minimum or maximum over a transposed graph needs fewer than 2^32 "
           "edges, but there are {}",
           csr.edges());
  }
  if (relation.transposed && comm_.size() > 1) {
    return plan_apply_across_ranks(op);
  }
  const KernelRequest request = request_for(
      op, relation.transposed ? relation.graph->transpose().owned : relation.graph->layouts());
  const std::shared_ptr<Call> call = make_call(request);
  const partition::NodeOrder& order = *relation.order;
  std::optional<Flight> early;
  if (sends_hubs_first(op)) {
    early = fetch_ghosts(op, order.early, ir::Access::source, call->ghosts[0]);
  }
  const Flight flight =
      fetch_ghosts(op, early ? order.late : order.halo, ir::Access::source, call->ghosts[1]);
  if (early) {
    add_unpack(*early);
  }
  const std::size_t interior =
      add_interior(launcher(call, Phase::interior), flight,
                   describe(*request.layout, order.by_degree ? " by degree" : ""));
  const std::size_t unpack = add_unpack(flight);
  add_task({TaskKind::boundary, launcher(call, Phase::boundary), nullptr, {interior, unpack}});
}

/// Over a transposed relation every source is owned, and some rows are ghosts. Those are reduced
/// first, and their states travel to the owners while the owned rows are.
void Planner::plan_apply_across_ranks(const ir::Op& op) {
  LocalTranspose& transpose = relations_.at(op.operands[0]).graph->transpose();
  const KernelRequest of_owned = request_for(op, transpose.owned);
  const KernelRequest of_ghosts = request_for(op, transpose.ghosts);
  const std::shared_ptr<Call> owned = make_call(of_owned);

  const std::vector<std::optional<Fold>> edge_folds = op.attributes.outputs("edge_outputs");
  std::vector<const Buffer*> parts = owned->results; // the two calls keep different edges
  std::vector<Buffer*> scratch;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (const bool is_state = index >= edge_folds.size(); is_state || edge_folds[index]) {
      const std::size_t bytes = program_.tensor(op.results[index]).item_bytes();
      parts[index] = scratch.emplace_back(new_scratch(bytes * (is_state ? of_ghosts.rows : 1)));
    }
  }
  const std::shared_ptr<Call> ghosts = make_call(of_ghosts, parts);
  const auto whole = [&](const std::shared_ptr<Call>& call) {
    return [first = launcher(call, Phase::interior), second = launcher(call, Phase::boundary)] {
      first();
      second();
    };
  };

  const partition::HaloMap& map = relations_.at(op.operands[0]).order->halo;
  add_unpack(fetch_ghosts(op, map, ir::Access::row, ghosts->inputs));
  add_task({TaskKind::boundary, whole(ghosts)}, describe(*of_ghosts.layout, " of ghosts"));
  const auto first_state = std::ssize(edge_folds);
  const Flight back = send_halo(op, map, HaloExchange::Direction::to_owners,
                                {parts.begin() + first_state, parts.end()},
                                {op.results.begin() + first_state, op.results.end()});
  add_interior(whole(owned), back, describe(*of_owned.layout, ""));

  const auto merge = [&program = program_, &op, halo = back.halo, owned, parts, edge_folds,
                      folds = ir::partwise_folds(op.region(ir::ApplyRegion::combine))] {
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const ir::TensorType& type = program.tensor(op.results[index]);
      const Buffer& result = *owned->results[index];
      if (const std::size_t state = index - edge_folds.size();
          index >= edge_folds.size() && folds) {
        halo->fold_into(state, result, (*folds)[state], type.dtype);
      } else if (const std::optional<Fold> fold = edge_folds.at(index)) {
        device::fold_elements(*fold, type.dtype, result, result, *parts[index]);
      }
    }
  };
  add_task({TaskKind::unpack,
            merge,
            nullptr,
            {back.task},
            {},
            loops_ ? std::vector<Buffer*>() : scratch});
}

} // namespace tiga::runtime
