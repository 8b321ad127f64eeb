// The class Pairs. Python has checked the shapes of the arrays.

#include "graph/pairs.hpp"
#include "base/hash.hpp"
#include "graph/whole.hpp"
#include "partition/spread_points.hpp"
#include "python/bindings/bindings.hpp"

namespace tiga::python {
namespace {

using graph::Pairs;
using graph::Points;
using Optional = std::optional<Strided>;

Tensor on_host(const Strided& array) {
  return array.tensor().to({});
}

graph::Lattice lattice_of(const Optional& cell, const Points& points) {
  return {cell ? std::optional(on_host(*cell)) : std::nullopt, points.dimensions};
}

Pairs within(const Strided& positions, const Strided& cutoffs, const Optional& cell,
             bool exclude_self) {
  return result_in_runtime([&](Runtime&) {
    const Points points = Points::of(on_host(positions), "position");
    return within_radius(points, points.count, on_host(cutoffs), lattice_of(cell, points),
                         exclude_self);
  });
}

std::pair<Graph, Optional> within_across(Job& job, const Strided& positions, const Strided& cutoffs,
                                         const Optional& cell, bool exclude_self) {
  return job.result_of([&](Runtime& runtime) {
    return runtime.state()->collective([&] {
      auto [local, shifts] = partition::within_radius(
          runtime.state()->comm, on_host(positions), on_host(cutoffs),
          cell ? std::optional(on_host(*cell)) : std::nullopt, exclude_self);
      return std::pair(api::graph_of(runtime.state(), std::move(local), {"points"}),
                       shifts ? Optional(Strided::of(*shifts)) : std::nullopt);
    });
  });
}

Pairs nearest(const Strided& positions, const Optional& candidates, std::int64_t k,
              bool exclude_self) {
  return result_in_runtime([&](Runtime&) {
    const Points points = Points::of(on_host(positions), "position");
    return candidates
               ? graph::nearest(Points::of(on_host(*candidates), "candidate"), points, k, false)
               : graph::nearest(points, std::nullopt, k, exclude_self);
  });
}

Pairs all(const Strided& positions, const Optional& cell, bool exclude_self, std::int64_t first_row,
          std::int64_t rows) {
  return result_in_runtime([&](Runtime&) {
    const Points points = Points::of(on_host(positions), "position");
    return all_pairs(points, lattice_of(cell, points), exclude_self, first_row, rows);
  });
}

/// The sources and the destinations.
std::pair<Strided, Strided> ends_of(const Pairs& pairs) {
  const auto numbers = [](const Array<std::uint32_t>& own, std::int64_t first) {
    const Tensor ids(DType::int64, {own.size()});
    std::ranges::transform(own, ids.values<std::int64_t>().begin(),
                           [&](std::uint32_t number) { return first + number; });
    return Strided::of(ids);
  };
  const auto [sources, rows] = graph::endpoints(pairs.csr);
  return {numbers(sources, 0), numbers(rows, pairs.first_row)};
}

std::string digest(const Strided& array) {
  return result_in_runtime([&](Runtime&) {
    const Buffer bytes = on_host(array).buffer();
    return content_name({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  });
}

} // namespace

void bind_pairs(py::module_& module) {
  module.def("digest", digest);
  module.def("within_across", within_across);
  bind_class<Pairs>(module, "Pairs")
      .def_static("within", within)
      .def_static("nearest", nearest)
      .def_static("all", all)
      .def_static("stacked", graph::stacked)
      .def("rows", graph::some_rows)
      .def("ends", ends_of)
      .def_property_readonly("count", [](const Pairs& pairs) { return pairs.csr.edges(); })
      .def("shifts",
           [](const Pairs& pairs) {
             return pairs.shifts ? Optional(Strided::of(*pairs.shifts)) : std::nullopt;
           })
      .def("filtered",
           [](const Pairs& pairs, const Strided& keeps) {
             return result_in_runtime(
                 [&](Runtime&) { return filtered(pairs, on_host(keeps).values<bool>()); });
           })
      .def("graph", [](const Pairs& pairs) {
        return result_in_runtime(
            [&](Runtime& runtime) { return api::whole_graph(runtime, pairs.csr); });
      });
}

} // namespace tiga::python
