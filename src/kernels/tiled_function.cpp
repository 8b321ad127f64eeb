#include "kernels/tiled_function.hpp"

namespace tiga::kernels {

void map_in_tiles(KernelWriter& kernel, const Tiling& tiling) {
  LoopWriter& loops = kernel.loops();
  TiledFunction function(kernel, tiling);
  const Reg end = kernel.visit().end_row;
  const auto take = [&](Reg first) {
    const auto row_of = [&](Reg number) { return loops.add(first, number); };
    const auto locate = [&](const ir::Read& read, Reg number) {
      const KernelWriter::Field& field = kernel.field(read);
      return loops.advance(field.data, row_of(number), field.type.item_bytes());
    };
    function.run(loops.least(loops.subtract(end, first), loops.index(tiling.rows)), locate, row_of);
  };
  if (tiling.machine.is_gpu()) {
    loops.sweep(loops.scale(kernel.block(), tiling.rows), end,
                loops.scale(kernel.blocks(), tiling.rows), take);
  } else {
    loops.loop(kernel.visit().first_row, end, tiling.rows, take);
  }
}

TiledFunction::TiledFunction(KernelWriter& kernel, const Tiling& tiling)
    : kernel_(kernel), loops_(kernel.loops()), tiling_(tiling),
      tile_(kernel.program(), loops_, tiling) {
  for (const KernelWriter::Result& result : kernel.tiled_results()) {
    if (result.fold) {
      const Reg identity = loops_.fold_identity(*result.fold, result.type.dtype);
      tile_.scatter(tile_.filled(identity, {result.type.dtype, {1, result.type.item_size()}}),
                    loops_.index(1), [&](Reg) { return total_of(result); });
    }
  }
}

Reg TiledFunction::total_of(const KernelWriter::Result& result) {
  return loops_.advance(result.data, kernel_.block(), result.type.item_bytes());
}

Item TiledFunction::parameter(const ir::Read& read) {
  return tile_.uniform(kernel_.parameter(read.value), kernel_.program().tensor(read.value));
}

Items TiledFunction::run(Reg count, Locator locate, FunctionRef<Reg(Reg)> position_of) {
  const Reg last = loops_.subtract(count, loops_.index(1));
  Items yielded = tile_.evaluate(kernel_.op().regions[0], {}, [&](const ir::Read& read) {
    if (read.access == ir::Access::whole) {
      return parameter(read);
    }
    const ir::TensorType type =
        read == ir::edge_id_read ? ir::TensorType{DType::int32} : kernel_.field(read).type;
    return tile_.gathered(type, tiling_.rows, [this, locate, read, last](Reg number) {
      return locate(read, loops_.least(number, last));
    });
  });
  const std::span<const KernelWriter::Result> results = kernel_.tiled_results();
  const auto first_output = yielded.end() - std::ssize(results);
  for (auto output = first_output; const KernelWriter::Result& result : results) {
    if (result.fold) {
      const Item counts =
          tile_.scalar(ir::ScalarOp::less,
                       {tile_.counting(loops_.index(0), tiling_.rows),
                        ItemWriter::in_register(loops_.cast(count, DType::int32), {DType::int32})});
      tile_.fold_along(total_of(result), tile_.masked(*output++, counts, *result.fold), 0,
                       *result.fold);
    } else {
      tile_.scatter(tile_.expanded(*output++), count, [&](Reg number) {
        return loops_.advance(result.data, position_of(number), result.type.item_bytes());
      });
    }
  }
  yielded.erase(first_output, yielded.end());
  return yielded;
}

EdgeTile::EdgeTile(KernelWriter& kernel, EdgeAddresses& edges, const Tiling& tiling)
    : kernel_(kernel), loops_(kernel.loops()), edges_(edges), function_(kernel, tiling),
      rows_(function_.tile().allocate(8 * tiling.rows)),
      sources_(function_.tile().allocate(8 * tiling.rows)),
      addresses_edges_(ir::addresses_edges(kernel.op())) {
  if (addresses_edges_) {
    field_rows_ = function_.tile().allocate(8 * tiling.rows);
    edge_ids_ = function_.tile().allocate(8 * tiling.rows);
  }
  for (const ir::TensorType& type : kernel.state_types()) {
    messages_.push_back(function_.tile().room(type, tiling.rows));
  }
}

void EdgeTile::note(Reg number, Reg row, Reg slot) {
  loops_.store(entry(rows_, number), row);
  loops_.store(entry(sources_, number), edges_.source_in(slot));
  if (addresses_edges_) {
    loops_.store(entry(field_rows_, number), edges_.field_row_in(slot));
    loops_.store(entry(edge_ids_, number), edges_.edge_in(slot));
  }
}

void EdgeTile::send(Reg count) {
  const auto noted = [&](Reg column, Reg number) {
    return loops_.load(entry(column, number), DType::int64);
  };
  const auto locate = [&](const ir::Read& read, Reg number) {
    if (read == ir::edge_id_read) {
      return entry(edge_ids_, number);
    }
    const KernelWriter::Field& field = kernel_.field(read);
    if (read.access == ir::Access::source) {
      return edges_.at_source(field, noted(sources_, number));
    }
    return loops_.advance(field.data,
                          noted(read.access == ir::Access::row ? rows_ : field_rows_, number),
                          field.type.item_bytes());
  };
  TileWriter& tile = function_.tile();
  const Items sent =
      function_.run(count, locate, [&](Reg number) { return noted(edge_ids_, number); });
  const Items lifted =
      tile.evaluate(kernel_.op().region(ir::ApplyRegion::lift), sent,
                    [&](const ir::Read& read) { return function_.parameter(read); });
  for (std::size_t part = 0; part < lifted.size(); ++part) {
    tile.store(messages_[part], tile.expanded(lifted[part]));
  }
}

Items EdgeTile::messages(Reg number) {
  return kernel_.load_state(kernel_.state_at(messages_, number));
}

} // namespace tiga::kernels
