// Loops with a frontier against the reference executor, which visits every edge.

#include <cmath>

#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

/// Some steps of a random relaxation, with what its counts and a sum of changes add up to.
Program relaxation(Random& random, DType dtype) {
  Builder builder;
  const Relation graph = builder.relation();
  const Value weight = builder.input("weight", graph.edges, dtype);
  const Value toll = builder.input("toll", graph.sources, dtype);
  const bool lowers = random.one_in(2);
  const std::int64_t form = random.below(4);
  const auto step = [&](const Values& state) {
    const Value old = state[0];
    const auto message = [&] {
      const Value x = at_source(old);
      const Values forms{x, abs(x - at_source(toll)), x + at_edge(weight),
                         minimum(x + at_destination(toll), at_edge(weight) * at_source(toll))};
      return forms[form];
    };
    const Value offered = apply(graph, message, lowers ? reducers::min() : reducers::max());
    const Value next = lowers ? minimum(old, offered) : maximum(offered, old);
    const auto count = [](Value flags) {
      return all_reduce(reduce_rows(cast(flags, DType::int64)));
    };
    return Values{next, state[1] + count(lowers ? next < old : next > old),
                  state[2] + count(!equal(old, next)), state[3] + count(abs(next - old) > 2)};
  };
  const Value zero = builder.constant(0, DType::int64);
  // The outer loop starts the frontier afresh.
  const Values last =
      repeat(2, {builder.input("x", graph.sources, dtype), zero, zero, zero}, [&](Values state) {
        state = repeat(1 + random.below(9), state, step);
        state[0] = state[0] + toll;
        return state;
      });
  return builder.finish(
      {{"x", last[0]}, {"better", last[1]}, {"unequal", last[2]}, {"far", last[3]}});
}

Tensor numbers(Random& random, DType dtype, std::int64_t count, std::int64_t limit, bool with_nan) {
  Tensor tensor(dtype, {count});
  with_type(dtype, [&]<class T> {
    for (T& value : tensor.values<T>()) {
      const bool is_nan = with_nan && is_floating(dtype) && random.one_in(count);
      value = static_cast<T>(is_nan ? NAN : static_cast<float>(1 + random.below(limit)));
    }
  });
  return tensor;
}

Edges ring_with_chords(Random& random, std::int64_t vertices, std::int64_t chords) {
  Edges edges{vertices, {}, {}};
  for (std::int64_t row = 0; row < vertices; ++row) {
    edges.add((row + 1) % vertices, row);
    for (std::int64_t chord = random.below(chords); chord > 0; --chord) {
      edges.add(random.below(vertices), row);
    }
  }
  return edges;
}

TEST_CASE("each step along a frontier gives what all edges would") {
  for (int seed = 0; seed < 32; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Edges edges = seed % 4 == 0 ? random_graph(random) : ring_with_chords(random, 300, 3);
    const auto dtype =
        random.pick<DType>({DType::int32, DType::int64, DType::float32, DType::float64});
    const Program program = relaxation(random, dtype);
    const Tensors inputs{{"x", numbers(random, dtype, edges.vertices, 200, seed % 2 == 0)},
                         {"toll", numbers(random, dtype, edges.vertices, 4, false)},
                         {"weight", numbers(random, dtype, edges.size(), 30, false)}};
    const Tensors expected = run(program, edges, inputs, {.backend = Backend::reference}).outputs;
    for (const int ranks : {1, 3}) {
      const Outcome actual = run(program, edges, inputs, {ranks, 2, Backend::llvm});
      check_contains(actual.tasks, "frontier");
      for (const auto& [name, tensor] : expected) {
        const auto same = [](double one, double other) {
          return one == other || (std::isnan(one) && std::isnan(other));
        };
        CHECK(std::ranges::equal(numbers_of(actual.outputs.at(name)), numbers_of(tensor), same));
      }
    }
  }
}

TEST_CASE("a search along a ring visits each edge once") {
  Random random(0);
  const Edges edges = ring_with_chords(random, 1000, 1);
  Runtime runtime({.transport = "local"});
  Executable search(programs::bfs(), edges.spread_over(runtime));
  const Tensor source(DType::boolean, {edges.vertices});
  std::ranges::fill(source.values<bool>(), false);
  source.values<bool>()[0] = true;
  CHECK(search.run({{"source", source}}).at("depth").at<std::int64_t>(1) == 999);
  CHECK(search.statistics().frontier_edges == 1000);
}

TEST_CASE("ranks that disagree on a loop's condition are told so") {
  Builder builder;
  const Relation graph = builder.relation();
  const WhileResults last = while_loop(
      9, {builder.input("x", graph.sources, DType::float64)},
      [](const Values& state) { return reduce_rows(state[0]) < 3.5; },
      [](const Values& state) { return Values{state[0] + 1}; });
  const Program program = builder.finish({{"x", last.state[0]}});
  check_contains(error_of([&] {
                   run(program, base_case(), {{"x", Tensor::of<double>({1, 2, 3})}},
                       {.ranks = 3, .partition = Partition::entities});
                 }),
                 "disagree on the condition of gf_control.while");
}

} // namespace
} // namespace tiga::test
