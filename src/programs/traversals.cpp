#include <limits>

#include "tiga/builder.hpp"
#include "tiga/programs.hpp"

namespace tiga::programs {
namespace {

constexpr std::int32_t unreached = std::numeric_limits<std::int32_t>::max();

} // namespace

Program bfs() {
  Builder builder;
  const Relation graph = builder.relation();
  const Value source = builder.input("source", graph.sources, DType::boolean);
  const WhileResults last =
      settle(graph, where(source, 0, builder.constant(unreached, DType::int32)),
             [](Value depth) { return minimum(depth, unreached - 1) + 1; });
  const Value depth =
      where(equal(last.state[0], unreached), std::numeric_limits<std::int64_t>::max(),
            cast(last.state[0], DType::int64));
  return builder.finish({{"depth", depth}, {"iterations", last.iterations}});
}

Program sssp(DType dtype, bool weighted) {
  Builder builder;
  const Relation graph = builder.relation();
  const Value source = builder.input("source", graph.sources, DType::boolean);
  Value weight;
  if (weighted) {
    weight = builder.input("weight", graph.edges, DType::float64);
    const Value least = all_reduce(reduce_rows(weight, Fold::min), Fold::min);
    require(least >= 0, ErrorKind::input,
            "sssp needs weights that are not negative, but an edge has the weight {}", {least});
    weight = cast(weight, dtype);
  }
  const Value far = builder.constant(std::numeric_limits<double>::infinity(), dtype);
  const WhileResults last = settle(graph, where(source, 0, far), [&](Value distance) {
    return weighted ? distance + at_edge(weight) : distance + 1;
  });
  return builder.finish({{"distance", last.state[0]}, {"iterations", last.iterations}});
}

Program wcc() {
  Builder builder;
  const Relation graph = builder.relation();
  const Value id = builder.input("id", graph.sources, DType::int64);
  return builder.finish({{"component", least_in_component(graph, id)}});
}

} // namespace tiga::programs
