// Improves a partition in place. Each rank moves its own destinations, within its share of what a
// part may gain or lose.

#include <numeric>
#include <queue>

#include "base/hash.hpp"
#include "partition/locality.hpp"
#include "partition/partitioner.hpp"

namespace tiga::partition {
namespace {

struct Loads {
  Loads(comm::Communicator& comm, const graph::Csr& csr, const Parts& owners, int parts)
      : here(parts, 0) {
    for (std::int64_t row = 0; row < csr.rows(); ++row) {
      here[owners.destinations[row]] += static_cast<double>(work_of(csr, row));
    }
    total = Array<double>::copy_of(here);
    comm::sum_in_place(comm, total);
    even = std::accumulate(total.begin(), total.end(), 0.0) / parts;
  }

  Array<double> here;
  Array<double> total;
  double even = 0;
};

/// Half of the rows may move in a round, since neighbours that both do only change places.
void move_to_majorities(comm::Communicator& comm, const LocalGraph& graph, const Parts& owners,
                        int parts, int round) {
  const graph::Csr& csr = graph.csr;
  const Loads loads(comm, csr, owners, parts);
  const Array<std::int32_t> of_source = graph.halo.with_ghosts(comm, owners.sources);
  std::vector<double> gained(parts); // as if every rank had done the same
  std::vector<std::int32_t> votes(parts);
  for (std::int64_t row = 0; row < csr.rows(); ++row) {
    const std::span<const std::uint32_t> sources = csr.sources_of(row);
    const std::int32_t own = owners.destinations[row];
    const auto is_own = [&](std::uint32_t source) { return of_source[source] == own; };
    if ((mix(mix(comm.rank(), round / 2), row) + round) % 2 == 0 ||
        std::ranges::all_of(sources, is_own)) {
      continue;
    }
    const auto work = static_cast<double>(work_of(csr, row) * comm.size());
    const auto load = [&](std::int32_t part) { return loads.total[part] + gained[part]; };
    std::int32_t best = own;
    for (const std::uint32_t source : sources) {
      // A loop is never cut.
      votes[of_source[source]] += graph.bipartite || source != row ? 1 : 0;
    }
    for (const std::uint32_t source : sources) {
      const std::int32_t part = of_source[source];
      // Moving on a tie gains nothing yet, but lets a ragged border straighten.
      if (part != own && votes[part] >= votes[best] && load(part) + work <= 1.04 * loads.even) {
        best = part;
      }
    }
    for (const std::uint32_t source : sources) {
      votes[of_source[source]] = 0;
    }
    if (best != own && load(own) - work >= 0.9 * loads.even) {
      gained[own] -= work;
      gained[best] += work;
      owners.destinations[row] = best;
      if (!graph.bipartite) {
        of_source[row] = best;
      }
    }
  }
}

/// Returns whether the parts were even enough already.
bool level(comm::Communicator& comm, const LocalGraph& graph, const Parts& owners, int parts) {
  const graph::Csr& csr = graph.csr;
  const Loads loads(comm, csr, owners, parts);
  if (std::ranges::max(loads.total) <= 1.15 * loads.even &&
      std::ranges::min(loads.total) >= 0.85 * loads.even) {
    return true;
  }
  // This rank sheds its share of each excess, and fills that share of all the gaps.
  std::vector<double> excess(parts);
  double all_excess = 0;
  for (int part = 0; part < parts; ++part) {
    const double over = std::max(loads.total[part] - loads.even, 0.0);
    excess[part] = over == 0 ? 0 : over * loads.here[part] / loads.total[part];
    all_excess += over;
  }
  const double share = std::accumulate(excess.begin(), excess.end(), 0.0) / all_excess;
  std::priority_queue<std::pair<double, std::int32_t>> gaps;
  for (int part = 0; part < parts; ++part) {
    gaps.emplace(share * (loads.even - loads.total[part]), part);
  }

  constexpr int levels_of_ties = 64;
  const Array<std::int32_t> of_source = graph.halo.with_ghosts(comm, owners.sources);
  Array<std::uint32_t> ties(csr.rows());
  for (std::int64_t row = 0; row < csr.rows(); ++row) {
    const auto inside = std::ranges::count(csr.sources_of(row), owners.destinations[row],
                                           [&](std::uint32_t source) { return of_source[source]; });
    ties[row] = levels_of_ties * inside / work_of(csr, row);
  }
  for (const std::uint32_t row : group_by(std::move(ties), levels_of_ties).order()) {
    const auto work = static_cast<double>(work_of(csr, row));
    const auto [gap, lightest] = gaps.top();
    if (double& over = excess[owners.destinations[row]]; over > 0 && work < over + gap) {
      over -= work;
      gaps.pop();
      gaps.emplace(gap - work, lightest);
      owners.destinations[row] = lightest;
    }
  }
  return false;
}

} // namespace

void smooth(comm::Communicator& comm, const LocalGraph& graph, Parts& owners, int parts) {
  constexpr int most_rounds = 16;
  constexpr int rounds_between_counts = 4;
  std::int64_t cut = count_cut(comm, graph, owners);
  for (int round = 0; round < most_rounds;) {
    const auto copy = Array<std::int32_t>::copy_of(owners.destinations);
    const Parts moved{copy, graph.bipartite ? owners.sources : copy};
    do {
      move_to_majorities(comm, graph, moved, parts, round);
    } while (++round % rounds_between_counts != 0);
    const std::int64_t before = std::exchange(cut, count_cut(comm, graph, moved));
    owners = cut < before ? moved : owners;
    if (50 * (before - cut) <= before) {
      return;
    }
  }
}

void rebalance(comm::Communicator& comm, const LocalGraph& graph, const Parts& owners, int parts) {
  // A row with more work than a part's share keeps the parts uneven for good.
  constexpr int most_rounds = 6;
  for (int round = 0; round < most_rounds && !level(comm, graph, owners, parts);) {
    ++round;
  }
}

} // namespace tiga::partition
