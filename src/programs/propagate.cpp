#include "tiga/builder.hpp"
#include "tiga/programs.hpp"

namespace tiga::programs {

Program propagate(const PropagateOptions& options) {
  const Reducer sum = options.deterministic ? reducers::sum().deterministic() : reducers::sum();

  Builder builder;
  const Relation graph = builder.relation();
  const Value steps = builder.input("steps", DType::int64);
  const Value weight =
      options.weighted ? cast(builder.input("weight", graph.edges, DType::float64), options.dtype)
                       : Value();
  const Value start =
      options.from_ones
          ? spread(broadcast(builder.constant(1, options.dtype), options.features), graph.sources)
          : builder.input("x", graph.sources, options.dtype, options.features);

  const Values last = repeat(steps, {start}, [&](const Values& state) {
    const auto message = [&] {
      return options.weighted ? at_edge(weight) * at_source(state[0]) : at_source(state[0]);
    };
    return Values{apply(graph, message, sum)};
  });
  return builder.finish({{"x", last[0]}});
}

} // namespace tiga::programs
