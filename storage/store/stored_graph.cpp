#include "storage/store/stored_graph.hpp"

#include <ranges>

#include "base/disk.hpp"
#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/rows.hpp"
#include "device/rows.hpp"
#include "partition/partitioner.hpp"

namespace tiga::storage {
namespace {

using partition::Ownership;
using partition::VertexSet;

/// The first row of `rank`, by bisection.
std::int64_t first_row(const Store& store, Partition partition, int rank, int ranks) {
  const std::int64_t rows = store.manifest.destinations;
  if (partition == Partition::entities || rank == 0 || rank == ranks) {
    return rank == ranks ? rows : Ownership::even(rows, ranks).begin(rank);
  }
  const auto cost_before = [&, starts = store.row_starts()](std::int64_t row) {
    return static_cast<double>(read_array<std::int64_t>(starts, row, 1)[0]) +
           (static_cast<double>(row) * partition::vertex_cost(partition));
  };
  const double wanted = cost_before(rows) * rank / ranks;
  std::int64_t low = 0;
  for (std::int64_t high = rows; low < high;) {
    const std::int64_t middle = (low + high) / 2;
    std::tie(low, high) =
        cost_before(middle) < wanted ? std::pair(middle + 1, high) : std::pair(low, middle);
  }
  return low;
}

void require_permutation(const graph::StoredRows& rows) {
  std::vector<bool> seen(rows.edges);
  for_each_window(rows.edge_ids, sizeof(std::uint32_t), [&](std::int64_t, const Buffer& window) {
    for (const std::uint32_t id : Array<std::uint32_t>(window)) {
      if (seen[id]) {
        reject("{} is damaged: its edge_ids has {} twice", rows.name, id);
      }
      seen[id] = true;
    }
  });
}

/// A copy in a scratch file, with each row at its edge's id.
Buffer in_edge_order(const Tensor& field, const Buffer& edge_ids) {
  const std::size_t bytes = row_bytes_of(field);
  const Buffer moved = scratch_buffer(field.buffer().size());
  for_each_window(field.buffer(), std::max<std::size_t>(bytes, 1),
                  [&](std::int64_t first, const Buffer& rows) {
                    const IndexArray ids(read_array<std::uint32_t>(
                        edge_ids, first, static_cast<std::int64_t>(rows.size() / bytes)));
                    device::scatter_rows(moved, rows, ids, bytes);
                  });
  return moved;
}

} // namespace

partition::LocalGraph paged_part(comm::Communicator& comm, const Store& store,
                                 Partition partition) {
  const Manifest& manifest = store.manifest;
  partition::LocalGraph part;
  part.total_edges = manifest.edges;
  part.bipartite = manifest.sources != manifest.destinations;
  const Ownership even = Ownership::even(manifest.sources, comm.size());
  graph::StoredRows rows;
  std::int64_t first = 0;
  std::int64_t end = 0;
  comm::agree(comm, [&] {
    first = first_row(store, partition, comm.rank(), comm.size());
    end = first_row(store, partition, comm.rank() + 1, comm.size());
    if (end < first) {
      reject("{} is damaged: its row_ptr does not ascend", store.name);
    }
    rows = store.rows(first, end);
    if (comm.size() > 1) {
      rows.edge_ids = {};
    } else if (rows.edge_ids.size() > 0) {
      require_permutation(rows);
    }
  });
  const std::int64_t most_ids =
      comm::all_reduce(comm, end - first, Fold::max) + (part.bipartite ? even.count(0) : 0);
  Array<std::uint64_t> ids;
  Array<std::uint64_t> source_ids;
  comm::agree(comm, [&] {
    const std::string what = fmt::format("the vertices of {}", store.name);
    check_memory(most_ids * 8, what);
    require_budget(most_ids * sizeof(std::uint64_t), what);
    ids = store.ids(first, end);
    source_ids = part.bipartite ? store.ids(even.begin(comm.rank()), even.end(comm.rank())) : ids;
  });
  part.destinations = VertexSet::of(comm, ids);
  part.sources = VertexSet::of(comm, source_ids);
  if (rows.out_degrees.device().is_disk()) {
    rows.out_degrees =
        rows.out_degrees.slice(part.sources.ownership().begin(comm.rank()) * sizeof(std::int64_t),
                               source_ids.buffer().size());
  }
  part.stored = std::move(rows);
  return part;
}

std::vector<StoredField> fields_of(const Store& store, const partition::LocalGraph& part,
                                   int rank) {
  const graph::StoredRows rows = part.stored.value_or(graph::StoredRows());
  std::vector<StoredField> fields = store.fields();
  for (auto& [role, name, values, is_complex] : fields) {
    const Ownership& owners =
        (role == FieldRole::src ? part.sources : part.destinations).ownership();
    if (role != FieldRole::edge) {
      values = values.rows(owners.begin(rank), owners.count(rank));
    } else if (rows.edge_ids.size() == 0) {
      values = values.rows(rows.first_edge, rows.edges);
    } else {
      values = {values.dtype(), values.shape(), in_edge_order(values, rows.edge_ids)};
    }
  }
  return fields;
}

std::optional<Buffer> weights_among(const std::vector<StoredField>& fields) {
  for (const auto& [role, name, values, is_complex] : fields) {
    if (role == FieldRole::edge && name == "weight" && values.shape().size() == 1) {
      const Buffer& file = values.buffer();
      return with_type(values.dtype(), [&file]<class T> {
        return std::is_same_v<T, double> ? file : cast_view<double, T>(file);
      });
    }
  }
  return std::nullopt;
}

void load_rows(comm::Communicator& comm, partition::LocalGraph& part) {
  const graph::StoredRows rows = std::exchange(part.stored, {}).value_or(graph::StoredRows());
  Array<std::uint32_t> sources;
  comm::agree(comm, [&] {
    check_memory(rows.edges * 8, fmt::format("its share of {}, unless that is paged", rows.name));
    part.csr.row_starts = rows.read_starts(0, rows.rows);
    for (std::int64_t& start : part.csr.row_starts) {
      start -= rows.first_edge;
    }
    sources = read_array<std::uint32_t>(rows.sources, rows.first_edge, rows.edges);
    part.csr.edge_ids = read_array<std::uint32_t>(rows.edge_ids);
  });
  if (comm.size() == 1) {
    part.csr.sources = sources;
    part.csr.owned_sources = rows.all_sources;
  } else {
    partition::link_sources(comm, part, IndexArray(sources));
  }
}

} // namespace tiga::storage
