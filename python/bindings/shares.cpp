// A rank's share of a graph, and the linear maps that move rows between it and the whole.

#include <numeric>

#include <pybind11/functional.h>

#include "base/grouping.hpp"
#include "base/rows.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"
#include "graph/patterns.hpp"
#include "partition/partitioner.hpp"
#include "partition/relocation.hpp"
#include "partition/spread_points.hpp"
#include "python/bindings/bindings.hpp"

namespace tiga::python {
namespace {

using partition::VertexSet;

template <class T> Strided view_of(const Array<T>& numbers) {
  return Strided::of(Tensor(dtype_of<T>(), {numbers.size()}, numbers.buffer()));
}

void require_rows(const Strided& array, std::int64_t rows) {
  if (array.shape.empty() || array.shape[0] != rows) {
    reject("expected an array of {} rows", rows);
  }
}

/// Takes the `rows` of an array of `total` rows. None is taken twice.
struct Selection {
  IndexArray rows;
  std::int64_t total;
  mutable IndexArray last_used = rows; ///< On the device of the last array.

  Strided apply(const Strided& any, bool adjoint) const {
    require_rows(any, adjoint ? rows.size() : total);
    const Strided array = result_in_runtime([&](Runtime&) { return any.loaded(); });
    const auto move = [&](Runtime&) {
      const Tensor given = array.tensor();
      const std::size_t bytes = row_bytes_of(given);
      const Buffer moved = adjoint ? device::zeros(array.device, total * bytes)
                                   : device::passing_buffer(array.device, rows.size() * bytes);
      if (last_used.buffer().device() != array.device) {
        last_used = device::on_device(array.device, rows);
      }
      (adjoint ? device::scatter_rows : device::gather_rows)(moved, given.buffer(), last_used,
                                                             bytes);
      return with_rows(given, adjoint ? total : rows.size(), moved);
    };
    return Strided::of(result_in_runtime(move), array.is_complex);
  }
};

/// Takes `count` consecutive rows of an array of `total`. Those of one on disk stay there.
struct Stretch {
  std::int64_t first;
  std::int64_t count;
  std::int64_t total;

  Strided apply(const Strided& array, bool adjoint) const {
    require_rows(array, adjoint ? count : total);
    const Device device = array.logical_device();
    const auto move = [&](Runtime&) {
      const Tensor given = array.tensor();
      if (!adjoint && array.device.is_disk()) {
        return given.rows(first, count);
      }
      const std::size_t bytes = row_bytes_of(given);
      const Tensor moved =
          adjoint ? with_rows(given, total, device::zeros(device, total * bytes))
                  : with_rows(given, count, device::passing_buffer(device, count * bytes));
      device::copy((adjoint ? moved.rows(first, count) : moved).buffer(),
                   (adjoint ? given : given.rows(first, count)).buffer());
      return moved;
    };
    return Strided::of(result_in_runtime(move), array.is_complex, device);
  }
};

/// Appends a halo's ghosts to the `owned` rows, by way of the host. Collective.
struct Extension {
  partition::HaloMap halo;
  std::int64_t owned;

  Strided apply(Job& job, const Strided& array, bool adjoint) const {
    require_rows(array, owned + (adjoint ? halo.ghosts() : 0));
    const auto move = [&](Runtime& runtime) {
      api::RuntimeState& state = *runtime.state();
      return state.collective([&] {
        const Tensor given = (adjoint ? array.copy() : array.tensor()).to({});
        const std::size_t bytes = row_bytes_of(given);
        state.insist_on(given.dtype(), std::span(given.shape()).subspan(1));
        return adjoint ? with_rows(given, owned,
                                   halo.fold_ghosts(state.comm, given.buffer(), Fold::sum,
                                                    given.dtype(), bytes / size_of(given.dtype())))
                       : with_rows(given, owned + halo.ghosts(),
                                   halo.with_ghosts(state.comm, given.buffer(), bytes));
      });
    };
    return Strided::of(
        job.result_of([&](Runtime& runtime) { return move(runtime).to(array.logical_device()); }),
        array.is_complex);
  }
};

/// Sends each row to a new owner, by way of the host. Collective.
struct Migration {
  Grouping by_owner;

  static Migration of_points(Job& job, const Strided& positions) {
    return job.result_of([&](Runtime& runtime) {
      return runtime.state()->collective([&] {
        comm::Communicator& comm = runtime.state()->comm;
        return Migration{
            group_by(partition::compact_owners(comm, positions.tensor().to({})), comm.size())};
      });
    });
  }

  Tensor moved(api::RuntimeState& state, const Tensor& given, bool adjoint) const {
    state.insist_on(given.dtype(), std::span(given.shape()).subspan(1));
    const comm::Route route(state.comm, by_owner.counts);
    const std::size_t bytes = row_bytes_of(given);
    if (given.shape()[0] != (adjoint ? route.received() : route.sent()).back()) {
      reject("a field must have a row for each point");
    }
    if (!adjoint) {
      return with_rows(given, route.received().back(),
                       route.deliver(by_owner.arrange(given.buffer(), bytes), bytes));
    }
    const Buffer back = Buffer::allocate(by_owner.places.size() * bytes);
    gather_rows(back.data(), route.reversed().deliver(given.buffer(), bytes).data(),
                IndexArray(by_owner.places), bytes);
    return with_rows(given, by_owner.places.size(), back);
  }

  Strided apply(Job& job, const Strided& array, bool adjoint) const {
    const auto move = [&](Runtime& runtime) {
      api::RuntimeState& state = *runtime.state();
      return state.collective([&] { return moved(state, array.tensor().to({}), adjoint); })
          .to(array.logical_device());
    };
    return Strided::of(job.result_of(move), array.is_complex);
  }
};

const VertexSet& vertices_of(const Graph& graph, bool sources) {
  return sources ? local_part(graph).sources : local_part(graph).destinations;
}

/// The extension by the vertices of all others in the `team`, and the order that sorts them by id.
std::pair<Extension, Selection> gathering(Job& job, const Graph& graph, bool sources,
                                          const std::vector<int>& team) {
  const VertexSet& vertices = vertices_of(graph, sources);
  return job.result_of([&](Runtime& runtime) {
    return runtime.state()->collective([&] {
      comm::Communicator& comm = runtime.state()->comm;
      std::vector<std::int64_t> others;
      for (const int rank : team) {
        const std::int64_t count = rank == comm.rank() ? 0 : vertices.ownership().count(rank);
        others.resize(others.size() + count);
        std::iota(others.end() - count, others.end(), vertices.ownership().begin(rank));
      }
      const auto halo = partition::HaloMap::request(comm, vertices.ownership(),
                                                    Array<std::int64_t>::copy_of(others));
      const Array<std::uint64_t> ids = halo.with_ghosts(comm, vertices.ids());
      const IndexArray order(ids.size(), ids.size());
      for (std::int64_t row = 0; row < ids.size(); ++row) {
        order.set(ids[row], row);
      }
      return std::pair(Extension{halo, vertices.ids().size()}, Selection{order, ids.size()});
    });
  });
}

std::pair<Strided, Strided> choose_parts(const Graph& whole, const std::string& how, int parts) {
  const std::map<std::string, Partition> known{{"entities", Partition::entities},
                                               {"edges", Partition::edges},
                                               {"locality", Partition::locality}};
  const partition::Parts owners = result_in_runtime([&](Runtime& runtime) {
    partition::LocalGraph local = local_part(whole);
    if (known.at(how) == Partition::locality) {
      local.csr = graph::listed(local.csr);
    }
    return partition::assign_parts(runtime.state()->comm, local, known.at(how), parts);
  });
  return {view_of(owners.destinations), view_of(owners.sources)};
}

/// A checked int32 copy of the user's assignment.
Strided checked_parts(const Strided& given, std::int64_t parts) {
  return view_of(result_in_runtime([&](Runtime&) {
    const Tensor numbers = given.tensor().to({});
    const Array<std::int32_t> owners(element_count(numbers.shape()));
    for (std::int64_t vertex = 0; vertex < owners.size(); ++vertex) {
      const auto owner = numbers.at<std::int64_t>(vertex);
      if (owner < 0 || owner >= parts) {
        reject("node {} has the owner {}, but owners must be from 0 to {}", vertex, owner,
               parts - 1);
      }
      owners[vertex] = static_cast<std::int32_t>(owner);
    }
    return owners;
  }));
}

/// Also gives what finds the share's edges among the whole graph's.
std::pair<Graph, std::function<Selection()>> take_share(Job& job, const Graph& whole,
                                                        const Strided& of_rows,
                                                        const Strided& of_sources,
                                                        const std::vector<int>& team) {
  return job.result_of([&](Runtime& runtime) {
    return runtime.state()->collective([&] {
      const partition::Parts parts{Array<std::int32_t>(of_rows.tensor().buffer()),
                                   Array<std::int32_t>(of_sources.tensor().buffer())};
      auto [local, edge_rows] =
          partition::take_share(runtime.state()->comm, local_part(whole).csr, parts, team);
      return std::pair(api::graph_of(runtime.state(), std::move(local), {"arrays"}),
                       std::function([find = edge_rows, total = whole.edges()] {
                         return Selection{result_in_runtime([&](Runtime&) { return find(); }),
                                          total};
                       }));
    });
  });
}

Graph join_rows(Job& job, const Strided& starts, const Strided& ids,
                std::optional<std::int64_t> sources) {
  return job.result_of([&](Runtime& runtime) {
    return runtime.state()->collective([&] {
      comm::Communicator& comm = runtime.state()->comm;
      return api::graph_of(
          runtime.state(),
          partition::join_rows(comm, starts.tensor().to({}), ids.tensor().to({}), sources),
          {"arrays"});
    });
  });
}

/// How many edges the ranks before this one have.
std::int64_t edges_before(Job& job, const Graph& graph) {
  return job.result_of([&](Runtime& runtime) {
    return runtime.state()->collective([&] {
      comm::Communicator& comm = runtime.state()->comm;
      const Array<std::int64_t> edges = comm::all_gather(comm, graph.owned_edges());
      return std::reduce(edges.begin(), edges.begin() + comm.rank());
    });
  });
}

} // namespace

void bind_shares(py::module_& module) {
  bind_class<Selection>(module, "Selection")
      .def_static("of_vertices",
                  [](const Graph& graph, bool sources, std::int64_t total) {
                    return Selection{IndexArray(vertices_of(graph, sources).ids()), total};
                  })
      .def("apply", &Selection::apply);
  bind_class<Stretch>(module, "Stretch")
      .def_static("of", [](std::int64_t first, std::int64_t count,
                           std::int64_t total) { return Stretch{first, count, total}; })
      .def("apply", &Stretch::apply);
  bind_class<Extension>(module, "Extension")
      .def_static("by_ghosts",
                  [](const Graph& graph) {
                    return Extension{local_part(graph).halo, local_part(graph).csr.owned_sources};
                  })
      .def("apply", &Extension::apply);
  bind_class<Migration>(module, "Migration")
      .def_static("of_points", Migration::of_points)
      .def("apply", &Migration::apply);
  module.def("gathering", gathering);
  module.def("choose_parts", choose_parts);
  module.def("checked_parts", checked_parts);
  module.def("take_share", take_share);
  module.def("join_rows", join_rows);
  module.def("edges_before", edges_before);
}

} // namespace tiga::python
