#include "partition/vertex_set.hpp"

#include <array>
#include <numeric>

#include "base/budget.hpp"
#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "base/rows.hpp"
#include "graph/id_index.hpp"

namespace tiga::partition {
namespace {

/// The route that takes `ascending` ids to the ranks that `splitters` give them.
comm::Route route_by(comm::Communicator& comm, const std::vector<std::uint64_t>& splitters,
                     const Array<std::uint64_t>& ascending) {
  std::vector<std::int64_t> counts(comm.size());
  const std::uint64_t* begin = ascending.begin();
  for (std::size_t rank = 0; rank <= splitters.size(); ++rank) {
    const std::uint64_t* end = rank < splitters.size()
                                   ? std::ranges::lower_bound(ascending, splitters[rank])
                                   : ascending.end();
    counts[rank] = end - std::exchange(begin, end);
  }
  return {comm, counts};
}

/// Splitters from a regular sample of each rank's ids.
std::vector<std::uint64_t> sample_splitters(comm::Communicator& comm,
                                            const Array<std::uint64_t>& ascending) {
  constexpr std::int64_t samples_per_rank = 32;
  struct Sample {
    std::array<std::uint64_t, samples_per_rank> ids{};
    std::int64_t count = 0;
  };
  Sample own{.count = std::min(samples_per_rank, ascending.size())};
  for (std::int64_t index = 0; index < own.count; ++index) {
    // Each rank samples at another phase, or ranks with like ids would propose the same ones.
    const std::int64_t step = (index * comm.size()) + comm.rank();
    own.ids.at(index) = ascending[step * ascending.size() / (own.count * comm.size())];
  }
  std::vector<std::uint64_t> all;
  for (const Sample& sample : comm::all_gather(comm, own)) {
    all.insert(all.end(), sample.ids.begin(), sample.ids.begin() + sample.count);
  }
  std::ranges::sort(all);
  std::vector<std::uint64_t> splitters;
  for (int rank = 1; rank < comm.size() && !all.empty(); ++rank) {
    splitters.push_back(all[rank * all.size() / comm.size()]);
  }
  return splitters;
}

} // namespace

struct VertexSet::Scattering {
  VertexSet origin;
  Grouping by_owner;
  comm::Route route;
};

VertexSet::VertexSet(comm::Communicator& comm, Array<std::uint64_t> ids) : ids_(std::move(ids)) {
  struct Share {
    std::int64_t count;
    std::uint64_t first_id;
  };
  const auto shares = comm::all_gather(comm, Share{ids_.size(), ids_.empty() ? 0 : ids_[0]});
  std::vector<std::int64_t> starts{0};
  for (int rank = 0; rank < comm.size(); ++rank) {
    starts.push_back(starts.back() + shares[rank].count);
    if (shares[rank].count > 0) {
      splitters_.resize(rank, shares[rank].first_id);
    }
  }
  ownership_ = Ownership(std::move(starts));
}

VertexSet VertexSet::collect(comm::Communicator& comm, const std::vector<IndexArray>& columns) {
  const Array<std::uint64_t> seen = graph::distinct_ids(columns);
  if (comm.size() == 1) {
    return {comm, seen};
  }
  const Array<std::uint64_t> mine =
      route_by(comm, sample_splitters(comm, seen), seen).deliver(seen);
  return {comm, graph::IdIndex({IndexArray(mine)}).ids()};
}

VertexSet VertexSet::range(comm::Communicator& comm, std::uint64_t first, std::int64_t count) {
  const Ownership even = Ownership::even(count, comm.size());
  Array<std::uint64_t> ids;
  comm::agree(comm, [&] {
    graph::check_local_vertices(even.count(0));
    constexpr std::int64_t least_bytes_per_vertex = 32;
    check_memory(even.count(0) * least_bytes_per_vertex,
                 std::to_string(even.count(0)) + " vertices");
    require_budget(even.count(0) * 9, std::to_string(even.count(0)) + " vertices");
    ids = Array<std::uint64_t>(even.count(comm.rank()));
  });
  std::iota(ids.begin(), ids.end(), first + even.begin(comm.rank()));
  return {comm, std::move(ids)};
}

VertexSet VertexSet::moved_to(comm::Communicator& comm, const Ownership& ownership) const {
  const auto clamped = [&](std::int64_t entity) {
    return std::clamp(entity, ownership_.begin(comm.rank()), ownership_.end(comm.rank()));
  };
  std::vector<std::int64_t> counts(comm.size());
  for (int rank = 0; rank < comm.size(); ++rank) {
    counts[rank] = clamped(ownership.end(rank)) - clamped(ownership.begin(rank));
  }
  return {comm, comm::Route(comm, counts).deliver(ids_)};
}

VertexSet VertexSet::of(comm::Communicator& comm, Array<std::uint64_t> ascending) {
  return {comm, std::move(ascending)};
}

VertexSet VertexSet::scattered_to(comm::Communicator& comm,
                                  const Array<std::int32_t>& owners) const {
  const Grouping by_owner = group_by(
      Array<std::uint32_t>(Buffer::copy_of(owners.data(), owners.buffer().size())), comm.size());
  const comm::Route route(comm, by_owner.counts);
  VertexSet moved(comm, route.deliver(by_owner.arrange(ids_)));
  moved.scattering_ = std::make_shared<Scattering>(Scattering{*this, by_owner, route});
  return moved;
}

const VertexSet& VertexSet::in_id_order() const {
  return scattering_ ? scattering_->origin : *this;
}

Tensor VertexSet::from_id_order(const Tensor& rows) const {
  if (!scattering_) {
    return rows;
  }
  const std::size_t bytes = row_bytes_of(rows);
  return with_rows(
      rows, ids_.size(),
      scattering_->route.deliver(scattering_->by_owner.arrange(rows.buffer(), bytes), bytes));
}

Tensor VertexSet::to_id_order(const Tensor& rows) const {
  if (!scattering_) {
    return rows;
  }
  const std::size_t bytes = row_bytes_of(rows);
  const Buffer by_owner = scattering_->route.reversed().deliver(rows.buffer(), bytes);
  const Buffer in_order = Buffer::allocate(by_owner.size());
  gather_rows(in_order.data(), by_owner.data(), IndexArray(scattering_->by_owner.places), bytes);
  return with_rows(rows, in_id_order().ids_.size(), in_order);
}

std::optional<std::int64_t> VertexSet::find(std::uint64_t id) const {
  if (ids_.empty() || id < ids_[0] || id > ids_.back()) {
    return std::nullopt;
  }
  if (std::cmp_equal(ids_.back() - ids_[0], ids_.size() - 1)) {
    return id - ids_[0];
  }
  const std::uint64_t* found = std::ranges::lower_bound(ids_, id);
  return *found == id ? std::optional(found - ids_.begin()) : std::nullopt;
}

Grouping VertexSet::group_by_owner(const IndexArray& ids) const {
  Array<std::uint32_t> owners(ids.size());
  parallel_ranges(ids.size(), light_grain, [&](std::int64_t begin, std::int64_t end) {
    ids.visit([begin, end, out = owners.data(), splitters = std::span(splitters_)](auto numbers) {
      for (std::int64_t index = begin; index < end; ++index) {
        // A binary search without branches, since owners come in no order.
        std::size_t owner = 0;
        for (std::size_t rest = splitters.size() + 1; rest > 1; rest -= rest / 2) {
          owner += (rest / 2) * (splitters[owner + (rest / 2) - 1] <= numbers[index]);
        }
        out[index] = owner;
      }
    });
  });
  return group_by(std::move(owners), ownership_.ranks());
}

Array<std::int64_t> VertexSet::look_up(comm::Communicator& comm,
                                       const Array<std::uint64_t>& ascending) const {
  const comm::Route route = route_by(comm, splitters_, ascending);
  const Array<std::uint64_t> asked = route.deliver(ascending);
  const Array<std::int64_t> answers(asked.size());
  const std::int64_t first = ownership_.begin(comm.rank());
  parallel_for(comm.size(), [&](std::int64_t rank, int) {
    const std::uint64_t* own = ids_.begin();
    for (auto index = route.received()[rank]; index < route.received()[rank + 1]; ++index) {
      // Each rank asks in ascending order, so the next id is usually a few places on.
      std::int64_t reach = 8;
      while (reach < ids_.end() - own && own[reach] < asked[index]) {
        reach *= 2;
      }
      own = std::lower_bound(own, own + std::min(reach, ids_.end() - own), asked[index]);
      answers[index] =
          own != ids_.end() && *own == asked[index] ? first + (own - ids_.begin()) : -1;
    }
  });
  return route.reversed().deliver(answers);
}

} // namespace tiga::partition
