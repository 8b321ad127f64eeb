#include <limits>

#include "tiga/builder.hpp"
#include "tiga/programs.hpp"

namespace tiga::programs {

Program pagerank(const PageRankOptions& options) {
  const DType dtype = options.dtype;
  const Reducer sum = options.deterministic ? reducers::sum().deterministic() : reducers::sum();
  // Totals over all nodes are float64 whatever the dtype: an error in them would reach every rank.
  const auto total = [](Value value) { return reduce_rows(cast(value, DType::float64)); };

  Builder builder;
  const Relation graph = builder.relation();
  const Value damping = builder.input("damping", DType::float64);
  const Value iterations = builder.input("iterations", DType::int64);

  const Value degree = cast(out_degree(graph), dtype);
  const Value share = where(equal(degree, 0), 0, 1 / degree);
  const auto dangling = [&](Value rank) { return total(where(equal(share, 0), rank, 0)); };
  const Value nodes = all_reduce(total(spread(builder.constant(1, dtype), graph.destinations)));
  const Value start = spread(cast(1 / nodes, dtype), graph.destinations);

  // The state is the rank, what each node sends, the rank of the dangling nodes, and the change.
  const auto step = [&](const Values& state) {
    const Value base = cast((1 - damping + (damping * state[2])) / nodes, dtype);
    const Value received = apply(graph, [&] { return at_source(state[1]); }, sum);
    const Value rank = base + (cast(damping, dtype) * received);
    if (!options.to_tolerance) {
      return Values{rank, rank * share, all_reduce(dangling(rank))};
    }
    const Value sent = rank * share;
    const Values totals = all_reduce({dangling(rank), total(abs(rank - state[0]))});
    return Values{rank, sent, totals[0], totals[1]};
  };
  Values state{start, start * share, all_reduce(dangling(start))};
  if (!options.to_tolerance) {
    return builder.finish({{"rank", repeat(iterations, state, step)[0]}});
  }
  const Value tolerance = builder.input("tolerance", DType::float64);
  state.push_back(builder.constant(std::numeric_limits<double>::infinity(), DType::float64));
  const WhileResults last =
      while_loop(iterations, state, [&](const Values& now) { return now[3] > tolerance; }, step);
  return builder.finish(
      {{"rank", last.state[0]}, {"iterations", last.iterations}, {"change", last.state[3]}});
}

} // namespace tiga::programs
