#include "partition/locality.hpp"

#include <numeric>

#include "base/hash.hpp"
#include "base/module.hpp"
#include "base/numbers.hpp"
#include "partition/metis/metis_module.hpp"
#include "partition/partitioner.hpp"

namespace tiga::partition {
namespace {

/// Edges from one cluster to another.
struct Link {
  std::int32_t from;
  std::int32_t to;
  std::int64_t edges;
};

/// This rank's links, or a sample of them such that all ranks together have about `most`.
Array<Link> links_between(comm::Communicator& comm, const LocalGraph& graph,
                          const Clusters& clusters, std::int64_t most) {
  const graph::Csr& csr = graph.csr;
  const Array<std::int32_t> of_source = graph.halo.with_ghosts(comm, clusters.labels.sources);
  Array<std::uint32_t> keys(csr.rows());
  std::ranges::copy(clusters.labels.destinations, keys.begin());
  const std::int64_t room =
      1024 + static_cast<std::int64_t>(1.0L * most * csr.edges() / graph.total_edges);
  std::vector<Link> links;
  std::vector<std::int64_t> place(clusters.count, -1); // of the link from the current cluster
  std::uint64_t kept_hashes = std::numeric_limits<std::uint64_t>::max();
  const auto is_dropped = [&](const Link& link) { return mix(link.from, link.to) > kept_hashes; };
  std::int64_t first = 0;
  std::int32_t current = -1;
  for (const std::uint32_t row : group_by(std::move(keys), clusters.count).order()) {
    if (clusters.labels.destinations[row] != current) {
      current = clusters.labels.destinations[row];
      if (std::ssize(links) > room) {
        kept_hashes /= 2;
        std::erase_if(links, is_dropped);
        std::ranges::fill(place, -1);
      }
      first = std::ssize(links);
    }
    for (const std::uint32_t source : csr.sources_of(row)) {
      const Link link{current, of_source[source], 1};
      if (place[link.to] >= first) {
        ++links[place[link.to]].edges;
      } else if (link.to != current && !is_dropped(link)) {
        place[link.to] = std::ssize(links);
        links.push_back(link);
      }
    }
  }
  return Array<Link>::copy_of(links);
}

WeightedGraph undirected(const Array<Link>& links, const Array<std::int64_t>& work, int parts) {
  constexpr std::int64_t largest_sum = 1 << 28;
  const std::int64_t vertices = work.size();
  Array<std::uint32_t> ends(2 * links.size());
  std::int64_t edges = 0;
  for (std::int64_t index = 0; index < links.size(); ++index) {
    ends[2 * index] = links[index].from;
    ends[(2 * index) + 1] = links[index].to;
    edges += links[index].edges;
  }
  const Grouping by_vertex = group_by(std::move(ends), vertices);
  const Array<std::uint32_t> order = by_vertex.order();
  const std::int64_t edge_unit = 1 + (edges / largest_sum);
  WeightedGraph graph{{0}, {}, {}, {}};
  std::vector<std::int32_t> place(vertices, -1);
  for (std::int64_t vertex = 0, done = 0; vertex < vertices; done += by_vertex.counts[vertex++]) {
    for (const std::uint32_t end : order.slice(done, by_vertex.counts[vertex])) {
      const Link& link = links[end / 2];
      const std::int32_t other = end % 2 == 0 ? link.to : link.from;
      if (place[other] < graph.starts.back()) {
        place[other] = static_cast<std::int32_t>(graph.neighbours.size());
        graph.neighbours.push_back(other);
        graph.edge_weights.push_back(0);
      }
      graph.edge_weights[place[other]] += divide_up(link.edges, edge_unit);
    }
    graph.starts.push_back(static_cast<std::int32_t>(graph.neighbours.size()));
  }
  // METIS prints a complaint if a few heavy vertices leave it a part with nothing to bisect.
  const std::int64_t total = std::accumulate(work.begin(), work.end(), std::int64_t{0});
  const std::int64_t heaviest = std::max<std::int64_t>(total / (std::int64_t{4} * parts), 1);
  for (const std::int64_t weight : work) {
    graph.vertex_weights.push_back(
        divide_up(std::clamp<std::int64_t>(weight, 1, heaviest), 1 + (total / largest_sum)));
  }
  return graph;
}

/// The part of each cluster, on every rank.
Array<std::int32_t> split_clusters(comm::Communicator& comm, const LocalGraph& graph,
                                   const Clusters& clusters, int parts, std::int64_t most_links) {
  const Array<std::int64_t> work(clusters.count, 0);
  for (std::int64_t row = 0; row < graph.csr.rows(); ++row) {
    work[clusters.labels.destinations[row]] += work_of(graph.csr, row);
  }
  comm::sum_in_place(comm, work);
  Array<Link> links = links_between(comm, graph, clusters, most_links);
  std::vector<std::int64_t> counts(comm.size());
  counts[0] = links.size();
  links = comm::Route(comm, counts).deliver(links);

  const Array<std::int32_t> owners(clusters.count, 0);
  comm::agree(comm, [&] {
    if (comm.rank() == 0) {
      const WeightedGraph whole = undirected(std::exchange(links, {}), work, parts);
      // The cut of a small graph varies by a fifth between tries, which cost little there.
      const std::int64_t tries =
          most_links / (std::ssize(whole.neighbours) + (std::int64_t{4096} * parts));
      reinterpret_cast<decltype(&tiga_metis_parts)>(
          module_symbol("metis", "tiga_metis_parts", "METIS"))(
          whole, parts, std::clamp<std::int64_t>(tries, 1, 8), owners.data());
    }
  });
  comm::sum_in_place(comm, owners);
  return owners;
}

} // namespace

Parts parts_by_locality(comm::Communicator& comm, const LocalGraph& graph, int parts,
                        std::int64_t fitting_size) {
  constexpr std::int64_t least_vertices_a_part = 4;
  const std::int64_t rows = graph.destinations.ownership().total();
  if (rows < least_vertices_a_part * parts || graph.total_edges == 0) {
    const Parts ranges = assign_parts(comm, graph, Partition::work, parts);
    rebalance(comm, graph, ranges, parts);
    return ranges;
  }
  const std::int64_t sources = graph.bipartite ? graph.sources.ownership().total() : 0;
  const bool fits = graph.total_edges + rows + sources <= fitting_size;
  const std::int64_t count =
      std::max(std::min(fitting_size / 64, (rows + sources) / 16), std::int64_t{32} * parts);
  const Clusters clusters =
      fits ? singletons(comm, graph) : grow_clusters(comm, graph, static_cast<std::int32_t>(count));
  const Array<std::int32_t> of_cluster =
      split_clusters(comm, graph, clusters, parts, fits ? 2 * fitting_size : 16 * count);

  Parts owners = clusters.labels;
  for (const Array<std::int32_t>& side :
       {owners.destinations, graph.bipartite ? owners.sources : Array<std::int32_t>()}) {
    std::ranges::transform(side, side.begin(),
                           [&](std::int32_t label) { return of_cluster[label]; });
  }
  rebalance(comm, graph, owners, parts);
  if (!fits) {
    smooth(comm, graph, owners, parts);
  }
  return owners;
}

} // namespace tiga::partition
