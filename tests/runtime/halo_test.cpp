#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

Tensor small_integers(Random& random, const Shape& shape) {
  Tensor tensor(DType::float64, shape);
  std::ranges::generate(tensor.values<double>(), [&] { return random.below(5) - 2; });
  return tensor;
}

/// Steps along the edges and against them, with fields of several widths read at both ends.
Program there_and_back(std::int64_t width) {
  Builder builder;
  const Relation graph = builder.relation();
  const Relation against = transpose(graph);
  const Value x = builder.input("x", graph.sources, DType::float64, {width});
  const Value w = builder.input("w", graph.edges, DType::float64);
  const Value parity = cast(out_degree(against) > in_degree(against), DType::float32);
  const auto step = [&](const Values& state) {
    const Value y =
        apply(graph, [&] { return at_source(state[0]) + cast(at_source(parity), DType::float64); });
    const auto edge = [&] {
      const Value sent = (at_source(y) * at_edge(w)) + at_destination(state[0]);
      return EdgeResults{{sent}, {{sent}, {sent, Fold::max}}};
    };
    const auto node = [&](const Values& reduced) {
      return std::vector<Output>{{minimum(maximum(reduced[0], -9), 9) - at_destination(x)}};
    };
    const ApplyResults back = apply(against, edge, reducers::sum(), node);
    const Value least = apply(against, [&] { return at_source(y); }, reducers::min());
    return Values{back.of_rows[0] + minimum(least, 3), back.of_edges[0],
                  all_reduce(back.of_edges[1], Fold::max)};
  };
  const Values first = step({x});
  const Values last = repeat(3, first, step);
  return builder.finish({{"rows", last[0]}, {"edges", last[1]}, {"greatest", last[2]}});
}

TEST_CASE("halos in both directions give one rank's result, however they travel") {
  for (int seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Edges edges = random_graph(random);
    const auto width = random.pick<std::int64_t>({1, 3, 70});
    const Program program = there_and_back(width);
    const Tensors inputs{{"x", small_integers(random, {edges.vertices, width})},
                         {"w", small_integers(random, {edges.size()})}};
    const Tensors expected = run(program, edges, inputs, {.backend = Backend::reference}).outputs;
    const Placement placement{.ranks = random.pick<int>({2, 3, 5, 8}),
                              .backend = seed % 4 == 3 ? Backend::reference : Backend::llvm,
                              .shared_memory = seed % 3 != 0,
                              .overlap = seed % 5 != 0};
    for (const auto& [name, tensor] : run(program, edges, inputs, placement).outputs) {
      CHECK_MESSAGE(numbers_of(tensor) == numbers_of(expected.at(name)), name);
    }
  }
}

TEST_CASE("a loop over a skewed graph gets the ghosts of hubs first") {
  Random random(5);
  const Edges edges = skewed_graph(random);
  for (const std::int64_t width : {1, 3}) {
    Builder builder;
    const Relation graph = builder.relation();
    const Value x = builder.input("x", graph.sources, DType::float64, {width});
    const Values last = repeat(2, {x}, [&](const Values& state) {
      return Values{apply(graph, [&] { return at_source(state[0]) - (2 * at_source(x)); }) + x};
    });
    const Program program =
        builder.finish({{"y", apply(graph, [&] { return at_source(last[0]); })}});
    const Tensors inputs{{"x", small_integers(random, {edges.vertices, width})}};
    const Outcome found = run(program, edges, inputs, {3});
    CHECK(same_bits(found.outputs.at("y"), run(program, edges, inputs).outputs.at("y")));
    check_contains(found.tasks, "bytes\n  unpack\n  interior");
  }
}

TEST_CASE("a rank that only sends through shared memory cannot run ahead of its reader") {
  constexpr std::int64_t half = 2000;
  Edges edges{2 * half, {}, {}};
  for (std::int64_t edge = 0; edge < 100 * half; ++edge) {
    edges.add(edge * 7 % half, half + (edge / 100));
  }
  Builder builder;
  const Relation graph = builder.relation();
  const Value zeros = builder.input("x", graph.sources, DType::float64, {2});
  const Values last = repeat(200, {zeros, zeros}, [&](const Values& state) {
    return Values{state[0] + 1, state[1] + apply(graph, [&] { return at_source(state[0]); })};
  });
  const Tensor x = Tensor::of(std::vector<double>(4 * half), {2 * half, 2});
  const Placement placement{.ranks = 2, .partition = Partition::entities, .shared_memory = true};
  const Tensors found =
      run(builder.finish({{"sums", last[1]}}), edges, {{"x", x}}, placement).outputs;
  CHECK(std::ranges::count(numbers_of(found.at("sums")), 100 * (199 * 200 / 2)) == 2 * half);
}

TEST_CASE("a reducer that cannot be merged across ranks is refused over a transpose") {
  Builder builder;
  const Relation graph = builder.relation();
  const Value x = builder.input("x", graph.sources, DType::float64);
  const Value y = apply(transpose(graph), [&] { return at_source(x); }, reducers::product());
  const Program program = builder.finish({{"y", y}});
  const Tensors inputs{{"x", Tensor::of<double>({2, 3, 5})}};
  CHECK(numbers_of(run(program, base_case(), inputs).outputs.at("y")) ==
        std::vector<double>{10, 15, 2});
  check_contains(error_of([&] { run(program, base_case(), inputs, {2}); }), "must add, or take");
}

} // namespace
} // namespace tiga::test
