// What a partition cuts, and what each part would own and need.

#include "base/parallel.hpp"
#include "partition/partitioner.hpp"

namespace tiga::partition {
namespace {

/// Sends each pair of a part and a number to a rank chosen by the part, and drops repeats there.
Array<std::uint64_t> distinct_pairs(comm::Communicator& comm, std::vector<std::uint64_t> pairs,
                                    int part_shift) {
  const auto drop_repeats = [](auto& values) {
    std::ranges::sort(values);
    return std::ranges::unique(values).begin() - values.begin();
  };
  pairs.resize(drop_repeats(pairs));
  Array<std::uint32_t> judges(std::ssize(pairs));
  std::ranges::transform(pairs, judges.begin(),
                         [&](std::uint64_t pair) { return (pair >> part_shift) % comm.size(); });
  const Grouping groups = group_by(std::move(judges), comm.size());
  const Array<std::uint64_t> arrived =
      comm::Route(comm, groups.counts)
          .deliver(groups.arrange(Array<std::uint64_t>::copy_of(pairs)));
  return arrived.slice(0, drop_repeats(arrived));
}

} // namespace

std::int64_t count_cut(comm::Communicator& comm, const LocalGraph& graph, const Parts& owners) {
  const graph::Csr& csr = graph.csr;
  const Array<std::int32_t> of_source = graph.halo.with_ghosts(comm, owners.sources);
  std::atomic<std::int64_t> cut = 0;
  parallel_ranges(csr.rows(), light_grain, [&](std::int64_t begin, std::int64_t end) {
    std::int64_t count = 0;
    for (std::int64_t row = begin; row < end; ++row) {
      for (const std::uint32_t source : csr.sources_of(row)) {
        count += of_source[source] != owners.destinations[row] ? 1 : 0;
      }
    }
    cut += count;
  });
  return comm::all_reduce(comm, cut.load(), Fold::sum);
}

std::vector<Split::Part> measure(comm::Communicator& comm, const LocalGraph& graph,
                                 const Parts& owners, int parts) {
  constexpr int part_shift = 48;
  static_assert(most_parts <= 1 << (64 - part_shift));
  const graph::Csr& csr = graph.csr;
  const Array<std::int32_t> of_source = graph.halo.with_ghosts(comm, owners.sources);
  const Array<std::int64_t> entities = source_entities(comm, graph);
  const Array<Split::Part> totals(parts, {});

  // With the rows in order of their parts, a mark on a source is enough to list it once a part.
  Array<std::uint32_t> keys(csr.rows());
  std::ranges::copy(owners.destinations, keys.begin());
  const Array<std::int32_t> last_reader(of_source.size(), -1);
  std::vector<std::int32_t> last_peer(parts, -1);
  std::vector<std::uint64_t> ghosts;
  std::vector<std::uint64_t> peers;
  for (const std::uint32_t row : group_by(std::move(keys), parts).order()) {
    const std::int32_t part = owners.destinations[row];
    const std::uint64_t key = static_cast<std::uint64_t>(part) << part_shift;
    ++totals[part].vertices;
    totals[part].edges += csr.degree(row);
    for (const std::uint32_t source : csr.sources_of(row)) {
      if (const std::int32_t owner = of_source[source]; owner != part) {
        ++totals[part].cut_edges;
        if (std::exchange(last_reader[source], part) != part) {
          ghosts.push_back(key | entities[source]);
        }
        if (std::exchange(last_peer[owner], part) != part) {
          peers.push_back(key | owner);
        }
      }
    }
  }
  for (const std::uint64_t pair : distinct_pairs(comm, std::move(ghosts), part_shift)) {
    ++totals[pair >> part_shift].ghosts;
  }
  for (const std::uint64_t pair : distinct_pairs(comm, std::move(peers), part_shift)) {
    ++totals[pair >> part_shift].peers;
  }
  comm::sum_in_place(comm, Array<std::int64_t>(totals.buffer()));
  return {totals.begin(), totals.end()};
}

} // namespace tiga::partition
