// An apply becomes pack, exchange, interior, unpack and boundary tasks.

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/rows.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {
namespace {

std::string describe(const graph::Layout& layout, const partition::NodeOrder& order) {
  return fmt::format("{}{}, {} blocks", name_of(layout.kind),
                     order.renumbering.moves() ? " by degree" : "", layout.blocks);
}

} // namespace

const Buffer* Planner::arranged(ir::ValueId field, const graph::Layout& layout) {
  const Home& home = homes_[field];
  if (!layout.edge_ids) {
    return home.buffer;
  }
  const Buffer*& by_slot = arranged_[{field, &layout}];
  if (by_slot == nullptr) {
    by_slot = new_buffer(bytes_of(field));
    const auto arrange = [by_slot, given = home.buffer, edge_ids = *layout.edge_ids,
                          bytes = program_.tensor(field).item_bytes()] {
      gather_rows(by_slot->data(), given->data(), edge_ids, bytes);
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

void Planner::plan_apply(const ir::Op& op) {
  const BoundRelation& relation = relations_.at(op.operands[0]);
  const std::vector<ir::Read> reads = ir::reads_of(program_, op);
  // An edge field is worth arranging if it stays the same while the apply runs many times.
  const bool in_loop = open_.size() > 1;
  const bool repeated =
      in_loop || (options_.repeated && std::ranges::all_of(reads, [&](const ir::Read& read) {
                    return read.access != ir::Access::edge || homes_[read.value].fixed;
                  }));
  const graph::Layout& layout = relation.graph->layout(
      *relation.order, executor_.choose_layout(program_, op, repeated), ir::addresses_edges(op));
  const std::size_t id_bytes = layout.edge_ids ? layout.edge_ids->width() : 0;
  const std::shared_ptr<Call> call =
      make_call(op, &layout, {layout.kind, layout.has_ghosts, id_bytes, repeated});

  std::vector<std::size_t> fields; // the reads that need ghosts
  std::vector<std::size_t> row_bytes;
  for (std::size_t index = 0; index < reads.size(); ++index) {
    if (reads[index].access == ir::Access::source) {
      fields.push_back(index);
      row_bytes.push_back(program_.tensor(reads[index].value).item_bytes());
    }
  }
  // Ranks with different graphs must not take each other's messages for their own.
  const std::uint64_t graph_key = relation.graph->local().total_edges;
  const auto halo =
      std::make_shared<HaloExchange>(comm_, relation.order->halo, row_bytes,
                                     mix(mix(plan_.compilation_->signature(), op.id), graph_key));
  for (std::size_t field = 0; field < fields.size(); ++field) {
    call->arguments.inputs[fields[field]].ghosts = halo->ghosts(field).data();
  }

  const auto pack_fields = [halo, call, fields] {
    for (std::size_t field = 0; field < fields.size(); ++field) {
      halo->pack(field, call->inputs[fields[field]]->data());
    }
  };
  const auto start_exchange = [halo, &sent = plan_.statistics_.halo_bytes] {
    halo->start();
    sent += static_cast<std::int64_t>(halo->bytes_sent());
  };
  const std::size_t pack = add_task({TaskKind::pack, pack_fields});
  const std::size_t exchange =
      add_task({TaskKind::exchange, start_exchange, &halo->transfer(), {pack}},
               fmt::format("{} bytes", halo->bytes_sent()));
  const std::size_t interior = add_task({TaskKind::interior, launcher(call, Phase::interior)},
                                        describe(layout, *relation.order));
  const std::size_t unpack =
      add_task({TaskKind::unpack, [halo] { halo->unpack(); }, nullptr, {exchange}});
  add_task({TaskKind::boundary, launcher(call, Phase::boundary), nullptr, {interior, unpack}});
}

} // namespace tiga::runtime
