#include "graph/edge_list.hpp"

#include "base/disk.hpp"

namespace tiga::graph {
namespace {

EdgeBatch with_buffers(const EdgeBatch& batch, FunctionRef<Buffer(const Buffer&)> move) {
  return {{move(batch.sources.buffer()), batch.sources.width()},
          {move(batch.destinations.buffer()), batch.destinations.width()},
          Array<double>(move(batch.weights.buffer()))};
}

} // namespace

EdgeBatch EdgeBatch::slice(std::int64_t first, std::int64_t count) const {
  return {sources.slice(first, count), destinations.slice(first, count),
          weights.empty() ? weights : weights.slice(first, count)};
}

EdgeBatch EdgeBatch::on_host() const {
  return with_buffers(*this, [](const Buffer& buffer) { return buffer.to({}); });
}

EdgeBatch Spool::put(const EdgeBatch& batch) {
  return with_buffers(batch, [&](const Buffer& buffer) {
    if (room_.size() <= buffer.size()) {
      room_ = scratch_buffer(std::size_t{1} << 40); // which takes only what is written
    }
    Buffer place = room_.slice(0, buffer.size());
    room_ = room_.slice(place.size(), room_.size() - place.size());
    write_bytes(place, {buffer.data(), buffer.size()});
    return place;
  });
}

std::int64_t EdgeList::size() const {
  std::int64_t edges = 0;
  for (const EdgeBatch& batch : batches) {
    edges += batch.size();
  }
  return edges;
}

std::vector<IndexArray> EdgeList::source_columns() const {
  std::vector<IndexArray> columns;
  columns.reserve(batches.size());
  for (const EdgeBatch& batch : batches) {
    columns.push_back(batch.sources);
  }
  return columns;
}

std::vector<IndexArray> EdgeList::id_columns() const {
  std::vector<IndexArray> columns = source_columns();
  for (const EdgeBatch& batch : batches) {
    columns.push_back(batch.destinations);
  }
  return columns;
}

EdgeBatch with_reverse_edges(const EdgeBatch& batch, double weight_factor) {
  const std::int64_t given = batch.size();
  std::int64_t size = given;
  for (std::int64_t edge = 0; edge < given; ++edge) {
    size += batch.sources[edge] != batch.destinations[edge] ? 1 : 0;
  }
  const std::size_t width = std::max(batch.sources.width(), batch.destinations.width());
  const bool weighted = !batch.weights.empty();
  EdgeBatch both{{Buffer::allocate(size * width), width},
                 {Buffer::allocate(size * width), width},
                 Array<double>(weighted ? size : 0)};
  std::int64_t next = 0;
  const auto append = [&](std::uint64_t from, std::uint64_t to, double weight) {
    both.sources.set(next, from);
    both.destinations.set(next, to);
    if (weighted) {
      both.weights[next] = weight;
    }
    ++next;
  };
  for (std::int64_t edge = 0; edge < given; ++edge) {
    const std::uint64_t from = batch.sources[edge];
    const std::uint64_t to = batch.destinations[edge];
    const double weight = weighted ? batch.weights[edge] : 1;
    append(from, to, weight);
    if (from != to) {
      append(to, from, weight * weight_factor);
    }
  }
  return both;
}

} // namespace tiga::graph
