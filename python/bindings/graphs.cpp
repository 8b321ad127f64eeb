// The classes Graph and Executable.

#include <numeric>
#include <ranges>

#include "graph/implicit.hpp"
#include "graph/patterns.hpp"
#include "graph/whole.hpp"
#include "python/bindings/bindings.hpp"
#include "python/bindings/dlpack.hpp"

namespace tiga::python {
namespace {

using graph::Csr;
using Count = std::optional<std::int64_t>;

const Csr& csr_of(const Graph& graph) {
  return local_part(graph).csr;
}

Csr listed_csr_of(const Graph& graph) {
  return result_in_runtime([&](Runtime&) { return listed(csr_of(graph)); });
}

Graph made_of(FunctionRef<Csr()> make) {
  return result_in_runtime([&](Runtime& runtime) { return api::whole_graph(runtime, make()); });
}

/// A copy with one axis, so that nobody can change the graph through it.
template <class T> Strided copied(const Array<T>& numbers, DType dtype = DType::int64) {
  return Strided::of(result_in_runtime([&](Runtime&) {
    Tensor copy(dtype, {numbers.size()});
    with_type(dtype, [&]<class To> {
      std::ranges::transform(numbers, copy.values<To>().begin(),
                             [](T number) { return static_cast<To>(number); });
    });
    return copy;
  }));
}

Strided positions(std::int64_t count) {
  const Tensor all(DType::int64, {count});
  std::iota(all.values<std::int64_t>().begin(), all.values<std::int64_t>().end(), 0);
  return Strided::of(all);
}

Strided edge_ids(const Graph& graph) {
  const Array<std::uint32_t> ids = listed_csr_of(graph).edge_ids;
  return ids.empty() ? positions(graph.owned_edges()) : copied(ids);
}

/// The ids of the sources and of the destinations, and the weights. They are the graph's own.
auto labels(const Graph& graph) {
  const auto view = []<class T>(const Array<T>& numbers, DType dtype) {
    Strided array = Strided::of(Tensor(dtype, {numbers.size()}, numbers.buffer()));
    array.read_only = true;
    return array;
  };
  const partition::LocalGraph& local = local_part(graph);
  return std::tuple(
      view(local.sources.ids(), DType::int64), view(local.destinations.ids(), DType::int64),
      local.weights ? std::optional(view(*local.weights, DType::float64)) : std::nullopt);
}

std::optional<std::vector<py::bytes>> names_of(const Graph& graph) {
  const auto& names = graph.state()->names;
  std::vector<py::bytes> all;
  for (std::int64_t id = 0; names && id < names->size(); ++id) {
    all.emplace_back((*names)[id]);
  }
  return names ? std::optional(all) : std::nullopt;
}

/// How many rows read a ghost.
std::int64_t boundary_rows(const Graph& graph) {
  const Csr& csr = csr_of(graph);
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < csr.rows(); ++row) {
    const auto reads_ghost = [&](std::int64_t edge) {
      return csr.source(row, edge) >= csr.owned_sources;
    };
    const auto edges = std::views::iota(csr.row_starts[row], csr.row_starts[row + 1]);
    count += std::ranges::any_of(edges, reads_ghost) ? 1 : 0;
  }
  return count;
}

Graph read(const std::string& name, const std::string& format, bool as_matrix, bool undirected,
           bool keep_weights, const std::vector<std::string>& columns, const std::string& vertices,
           bool names, std::optional<bool> header) {
  const ReadOptions options{format,          as_matrix ? MatrixAs::matrix : MatrixAs::graph,
                            undirected,      keep_weights,
                            columns,         vertices,
                            Partition::work, names,
                            header};
  return result_in_runtime([&](Runtime& runtime) { return Graph::read(runtime, name, options); });
}

/// An executable, and which of its outputs are complex.
struct Runnable {
  Executable executable;
  std::vector<bool> is_complex;
  Job* job;
  Device device; ///< Of its arrays, even if the reference executor runs it on the host.
  double last_overlap_seconds = 0;
};

/// Without a job it runs in this process alone.
Runnable plan(Job* job, const Program& program, const std::map<std::string, Graph>& graphs,
              const std::map<std::string, std::int64_t>& extents,
              const std::map<std::string, Strided>& fixed, bool repeated, bool interpreted,
              const std::vector<bool>& is_complex, GpuNumber gpu, std::pair<Count, int> pages) {
  const Backend compiled = gpu ? Backend::cuda : Backend::llvm;
  job = job == nullptr ? &Job::local() : job;
  return {job->result_of([&](Runtime& runtime) {
            ExecutableOptions options{extents, {}, repeated, gpu, {pages.first, pages.second}};
            const auto is_paged = [](const auto& named) { return named.second.is_paged(); };
            if (Job::budget && std::ranges::any_of(graphs, is_paged)) {
              Job::budget->overflows = true;
            }
            for (const auto& [name, array] : fixed) {
              options.fixed[name] = array.tensor();
            }
            return Executable(runtime, program, graphs, interpreted ? Backend::reference : compiled,
                              options);
          }),
          is_complex, job, to_device(gpu)};
}

/// An input that the program does not use may be None. With `into` it fills those, and returns
/// none.
py::list run(Runnable& runnable, const py::list& values, bool as_capsules, const py::tuple& into) {
  std::vector<std::optional<Strided>> arrays;
  arrays.reserve(values.size());
  for (const py::handle value : values) {
    arrays.push_back(value.is_none() ? std::nullopt : std::optional(to_strided(value)));
    if (const auto& array = arrays.back();
        array && !array->shape.empty() && array->logical_device() != runnable.device) {
      reject("a tensor is on {}, but the call runs on {}", name_of(array->logical_device()),
             name_of(runnable.device));
    }
  }
  std::vector<Tensor> targets;
  for (const py::handle target : into) {
    targets.push_back(to_strided(target).tensor());
  }
  const std::vector<Tensor> outputs = runnable.job->result_of([&](Runtime&) {
    std::vector<std::optional<Tensor>> inputs;
    inputs.reserve(arrays.size());
    for (const std::optional<Strided>& array : arrays) {
      inputs.push_back(array ? std::optional(array->pageable_tensor()) : std::nullopt);
    }
    const Statistics& statistics = runnable.executable.statistics();
    const double before = statistics.overlap_seconds;
    std::vector<Tensor> results = runnable.executable.run_in_order(inputs, targets);
    for (Tensor& result : results) {
      result = result.device().is_disk() && !as_capsules ? result : result.to(runnable.device);
    }
    runnable.last_overlap_seconds = statistics.overlap_seconds - before;
    return results;
  });
  py::list results(outputs.size() - targets.size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    Strided array = Strided::of(outputs[index], runnable.is_complex.at(index), runnable.device);
    results[index] = as_capsules ? to_capsule(std::move(array), false) : py::cast(std::move(array));
  }
  return results;
}

void bind_graph(py::module_& module) {
  module.def("positions", positions);
  bind_class<Graph>(module, "Graph")
      .def_static("from_csr",
                  [](const Strided& starts, const Strided& ids, Count sources) {
                    return made_of([&] {
                      return graph::from_csr(starts.tensor().to({}), ids.tensor().to({}), sources);
                    });
                  })
      .def_static("from_coo",
                  [](const Strided& from, const Strided& to, Count sources, Count destinations) {
                    return made_of([&] {
                      return graph::from_coo(from.tensor().to({}), to.tensor().to({}), sources,
                                             destinations);
                    });
                  })
      .def_static("regular",
                  [](std::int64_t nodes, std::int64_t degree) {
                    return made_of([&] { return graph::regular(nodes, degree); });
                  })
      .def_static("dense",
                  [](std::int64_t sources, std::int64_t destinations) {
                    return made_of([&] { return graph::dense(sources, destinations); });
                  })
      .def_static("sequences",
                  [](const Strided& bounds, bool causal) {
                    return made_of(
                        [&] { return graph::sequences(bounds.tensor().to({}), causal); });
                  })
      .def_static("stencil",
                  [](const Shape& extents, const std::vector<Shape>& offsets, bool periodic) {
                    return made_of([&] { return graph::stencil(extents, offsets, periodic); });
                  })
      .def_static("cat",
                  [](const std::vector<Graph>& graphs) {
                    std::vector<Csr> blocks(graphs.size());
                    std::ranges::transform(graphs, blocks.begin(), csr_of);
                    return made_of([&] { return graph::block_diagonal(blocks); });
                  })
      .def_static("read", read)
      .def("transposed",
           [](const Graph& graph) {
             return made_of([&] { return graph.state()->prepared.transpose().owned.csr(); });
           })
      .def("in_row_order",
           [](const Graph& graph) {
             Csr csr = csr_of(graph);
             csr.edge_ids = {};
             return made_of([&] { return csr; });
           })
      .def("counts",
           [](const Graph& graph) {
             return std::tuple(local_part(graph).owned_sources(), local_part(graph).rows(),
                               graph.owned_edges());
           })
      .def("whole_counts",
           [](const Graph& graph) {
             return std::tuple(graph.sources(), graph.vertices(), graph.edges());
           })
      .def("boundary_rows", boundary_rows)
      .def("moves_edges", [](const Graph& graph) { return csr_of(graph).moves_edges(); })
      .def("ranges",
           [](const Graph& graph) {
             const auto& patterns = csr_of(graph).patterns;
             return patterns ? Count(patterns->ranges) : std::nullopt;
           })
      .def("csr",
           [](const Graph& graph, const std::string& dtype) {
             return std::pair(copied(csr_of(graph).row_starts, to_dtype(dtype)),
                              copied(listed_csr_of(graph).sources, to_dtype(dtype)));
           })
      .def("endpoints",
           [](const Graph& graph) {
             const auto [sources, rows] =
                 result_in_runtime([&](Runtime&) { return graph::endpoints(csr_of(graph)); });
             return std::pair(copied(sources), copied(rows));
           })
      .def("edge_ids", edge_ids)
      .def("labels", labels)
      .def("is_paged", &Graph::is_paged)
      .def("names", names_of)
      .def("warnings", [](const Graph& graph) { return graph.origin().warnings; })
      .def("degree_bounds", [](const Graph& graph) { return graph::degree_bounds(csr_of(graph)); })
      .def("degree_histogram",
           [](const Graph& graph) { return graph::degree_histogram(csr_of(graph)); })
      .def("mean_span", [](const Graph& graph, std::int64_t samples) {
        return graph::mean_span(csr_of(graph), samples);
      });
}

} // namespace

void bind_graphs(py::module_& module) {
  bind_graph(module);

  bind_class<Schedule>(module, "Schedule")
      .def_readonly("operation", &Schedule::operation)
      .def_readonly("source_line", &Schedule::source_line)
      .def_readonly("traversal", &Schedule::traversal)
      .def_readonly("rows", &Schedule::rows)
      .def_readonly("blocks", &Schedule::blocks)
      .def_readonly("bytes_per_edge", &Schedule::bytes_per_edge)
      .def("code", [](const Schedule& schedule, const std::string& kind) {
        const std::map<std::string, CodeKind> kinds{{"cpu_loop", CodeKind::loops},
                                                    {"llvm", CodeKind::llvm},
                                                    {"asm", CodeKind::assembly},
                                                    {"cuda", CodeKind::cuda},
                                                    {"ptx", CodeKind::ptx}};
        return result_in_runtime([&](Runtime&) { return schedule.code(kinds.at(kind)); });
      });

  bind_class<Description>(module, "Description")
      .def_readonly("tasks", &Description::tasks)
      .def_readonly("kernels", &Description::kernels)
      .def("program", [](const Description& description) { return description.program(); });

  bind_class<Runnable>(module, "Executable")
      .def_static("plan", plan, py::keep_alive<0, 1>())
      .def_readonly("last_overlap_seconds", &Runnable::last_overlap_seconds)
      .def("run", run)
      .def("backend", [](const Runnable& runnable) { return runnable.executable.backend(); })
      .def("description",
           [](const Runnable& runnable) { return runnable.executable.description(); });
}

} // namespace tiga::python
