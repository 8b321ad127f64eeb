// An apply becomes pack, exchange, interior, unpack and boundary tasks.

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/rows.hpp"
#include "runtime/planner.hpp"

namespace tiga::runtime {
namespace {

std::string describe(const graph::Layout& layout, const partition::NodeOrder& order) {
  using graph::LayoutKind;
  const std::string_view split = layout.kind == LayoutKind::sliced ? "sliced" : "split rows";
  return fmt::format("{}{}, {} blocks", layout.kind == LayoutKind::rows ? "rows" : split,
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
    // It runs where the field is defined, so a field from outside a loop is arranged once.
    add_task({TaskKind::arrange,
              [by_slot, given = home.buffer, edge_ids = *layout.edge_ids,
               bytes = program_.tensor(field).item_bytes()] {
                gather_rows(by_slot->data(), given->data(), edge_ids, bytes);
              }},
             {}, home.depth);
  }
  return by_slot;
}

void Planner::plan_apply(const ir::Op& op) {
  const BoundRelation& relation = relations_.at(op.operands[0]);
  const std::vector<ir::Read> reads = ir::reads_of(program_, op);
  const auto edge_folds = op.attributes.outputs("edge_outputs");
  const bool by_edge = std::ranges::count(reads, ir::Access::edge, &ir::Read::access) > 0 ||
                       std::ranges::count(edge_folds, std::optional<Fold>()) > 0;
  const graph::Layout& layout = relation.graph->layout(
      *relation.order, executor_.choose_layout(program_, op, open_.size() > 1), by_edge);
  const std::shared_ptr<Call> call = make_call(op, &layout);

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
  const auto halo = std::make_shared<HaloExchange>(comm_, relation.order->halo, row_bytes,
                                                   mix(mix(signature_, op.id), graph_key));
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

  for (std::size_t output = 0; output < edge_folds.size(); ++output) {
    if (!edge_folds[output] && layout.edge_ids) {
      const ir::ValueId result = op.results[output];
      add_task({TaskKind::copy,
                [by_slot = call->results[output], by_edge_id = new_home(result),
                 edge_ids = *layout.edge_ids, bytes = program_.tensor(result).item_bytes()] {
                  scatter_rows(by_edge_id->data(), by_slot->data(), edge_ids, bytes);
                }});
    }
  }
}

} // namespace tiga::runtime
