#include "partition/relocation.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "graph/patterns.hpp"

namespace tiga::partition {
namespace {

/// Some rows of a graph, one after another.
struct Selection {
  const graph::Csr& csr;
  IndexArray rows;
  Array<std::int64_t> starts{rows.size() + 1, 0};

  Selection(const graph::Csr& from, IndexArray chosen) : csr(from), rows(std::move(chosen)) {
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      starts[row + 1] = starts[row] + csr.degree(rows[row]);
    }
  }

  /// Calls `visit(new position, old position, old row)` for each edge.
  template <class Visit> void each_edge(Visit visit) const {
    parallel_ranges(rows.size(), light_grain / 16, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t shift = csr.row_starts[rows[row]] - starts[row];
        for (std::int64_t edge = starts[row]; edge < starts[row + 1]; ++edge) {
          visit(edge, edge + shift, rows[row]);
        }
      }
    });
  }

  IndexArray sources_as(const Array<std::int64_t>& entities, const Ownership& ownership) const {
    IndexArray renamed(starts.back(), ownership.total());
    each_edge([&](std::int64_t edge, std::int64_t old, std::int64_t row) {
      renamed.set(edge, entities[csr.source(row, old)]);
    });
    return renamed;
  }
};

Array<std::uint64_t> ids_in_part(const Array<std::int32_t>& parts, int part) {
  const Array<std::uint64_t> ids(std::ranges::count(parts, part));
  for (std::int64_t id = 0, found = 0; found < ids.size(); ++id) {
    ids[found] = id;
    found += parts[id] == part ? 1 : 0;
  }
  return ids;
}

void require_same_in_team(comm::Communicator& comm, const std::vector<int>& team,
                          std::initializer_list<Buffer> contents) {
  std::uint64_t hash = 0;
  for (const Buffer& bytes : contents) {
    hash = hash_of({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, hash);
  }
  const Array<std::uint64_t> hashes = comm::all_gather(comm, hash);
  comm::agree(comm, [&] {
    for (const int rank : team) {
      if (hashes[rank] != hash) {
        reject("ranks {} and {} disagree on the graph or on its placement", comm.rank(), rank);
      }
    }
  });
}

/// link_sources for some rows of a stencil, which keep having patterns.
void link_patterns(comm::Communicator& comm, LocalGraph& local, const Selection& own,
                   const Array<std::int64_t>& entities) {
  const graph::Csr& whole = own.csr;
  const auto for_each_source = [&](std::int64_t row, auto visit) {
    for (const std::int32_t offset : pattern_of(whole, row)) {
      visit(whole.patterns->rows[row].base + offset);
    }
  };
  constexpr std::int32_t unread = -1;
  const Array<std::int32_t> numbers(whole.owned_sources, unread);
  std::vector<std::int64_t> read;
  for (std::int64_t row = 0; row < own.rows.size(); ++row) {
    for_each_source(own.rows[row], [&](std::int32_t source) {
      if (numbers[source] == unread) {
        numbers[source] = static_cast<std::int32_t>(read.size());
        read.push_back(entities[source]);
      }
    });
  }
  link_sources(comm, local, IndexArray(Array<std::int64_t>::copy_of(read)));

  graph::PatternWriter writer(own.rows.size());
  std::vector<std::int32_t> offsets;
  for (std::int64_t row = 0; row < own.rows.size(); ++row) {
    offsets.clear();
    for_each_source(own.rows[row], [&](std::int32_t source) {
      offsets.push_back(static_cast<std::int32_t>(local.csr.sources[numbers[source]] - row));
    });
    writer.add_run(1, row, offsets);
  }
  local.csr = std::move(writer).finish(local.csr.owned_sources, local.csr.ghost_sources);
  local.total_edges = comm::all_reduce(comm, local.csr.edges(), Fold::sum);
}

} // namespace

LocalGraph relocate(comm::Communicator& comm, LocalGraph graph, const Parts& owners) {
  LocalGraph moved;
  moved.bipartite = graph.bipartite;
  moved.destinations = graph.destinations.scattered_to(comm, owners.destinations);
  moved.sources =
      graph.bipartite ? graph.sources.scattered_to(comm, owners.sources) : moved.destinations;
  const Ownership& ownership = moved.sources.ownership();
  const Tensor numbers(DType::int64, {ownership.count(comm.rank())});
  std::iota(numbers.values<std::int64_t>().begin(), numbers.values<std::int64_t>().end(),
            ownership.begin(comm.rank()));
  const Array<std::int64_t> entities = graph.halo.with_ghosts(
      comm, Array<std::int64_t>(moved.sources.to_id_order(numbers).buffer()));

  const Tensor degrees(DType::int64, {graph.csr.rows()});
  std::vector<std::int64_t> edges_for(comm.size());
  Array<std::uint32_t> keys(graph.csr.rows());
  for (std::int64_t row = 0; row < graph.csr.rows(); ++row) {
    keys[row] = owners.destinations[row];
    edges_for[keys[row]] += degrees.values<std::int64_t>()[row] = graph.csr.degree(row);
  }
  const Array<std::int64_t> arrived(moved.destinations.from_id_order(degrees).buffer());
  moved.csr.row_starts = Array<std::int64_t>(arrived.size() + 1, 0);
  std::partial_sum(arrived.begin(), arrived.end(), moved.csr.row_starts.begin() + 1);

  const Selection leaving(graph.csr, IndexArray(group_by(std::move(keys), comm.size()).order()));
  const comm::Route route(comm, edges_for);
  if (graph.weights) {
    const Array<double> weights(graph.csr.edges());
    leaving.each_edge([&, old_weights = std::exchange(*graph.weights, {})](
                          auto edge, auto old, auto) { weights[edge] = old_weights[old]; });
    moved.weights = route.deliver(weights);
  }
  IndexArray sources = leaving.sources_as(entities, ownership);
  graph.csr = {};
  sources = {route.deliver(sources.buffer(), sources.width()), sources.width()};
  link_sources(comm, moved, sources);
  return moved;
}

Share take_share(comm::Communicator& comm, const graph::Csr& whole, const Parts& parts,
                 const std::vector<int>& team) {
  const graph::Patterns patterns = whole.patterns ? *whole.patterns : graph::Patterns();
  require_same_in_team(comm, team,
                       {whole.row_starts.buffer(), whole.sources.buffer(), whole.edge_ids.buffer(),
                        patterns.rows.buffer(), patterns.offsets.buffer(),
                        parts.destinations.buffer(), parts.sources.buffer(),
                        Array<int>::copy_of(team).buffer()});
  const auto part = static_cast<int>(std::ranges::find(team, comm.rank()) - team.begin());
  Share share;
  LocalGraph& local = share.local;
  local.bipartite =
      comm::all_reduce<std::int32_t>(comm, whole.owned_sources != whole.rows(), Fold::max) != 0;
  local.destinations = VertexSet::of(comm, ids_in_part(parts.destinations, part));
  local.sources = VertexSet::of(comm, ids_in_part(parts.sources, part));

  std::vector<std::int64_t> next(team.size());
  std::ranges::transform(team, next.begin(),
                         [&](int rank) { return local.sources.ownership().begin(rank); });
  const Array<std::int64_t> entities(whole.owned_sources);
  std::ranges::transform(parts.sources, entities.begin(), [&](int owner) { return next[owner]++; });

  const Selection own(whole, IndexArray(local.destinations.ids()));
  local.csr.row_starts = own.starts;
  const bool is_stencil = whole.patterns && patterns.ranges == 0 && !whole.moves_edges();
  if (comm::all_reduce<std::int32_t>(comm, is_stencil, Fold::min) != 0) {
    link_patterns(comm, local, own, entities);
  } else {
    comm::agree(comm, [&] {
      check_memory(std::min(own.starts.back(), std::int64_t{1} << 58) * 8, "a rank's edges");
    });
    link_sources(comm, local, own.sources_as(entities, local.sources.ownership()));
  }
  share.edge_rows = [whole, rows = own.rows] {
    const Selection again(whole, rows);
    IndexArray found(again.starts.back(), whole.edges());
    again.each_edge([&](std::int64_t edge, std::int64_t old, std::int64_t row) {
      found.set(edge, whole.field_row(row, old));
    });
    return found;
  };
  return share;
}

} // namespace tiga::partition
