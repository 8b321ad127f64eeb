// Steps that run as a wavefront against the same steps one by one.

#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

/// A ring, on which a row reads further back than ahead, and now and then from far away.
Edges lopsided_ring(Random& random) {
  Edges edges{40'000, {}, {}};
  for (std::int64_t row = 0; row < edges.vertices; ++row) {
    for (int edge = 0; edge < 12; ++edge) {
      const std::int64_t offset =
          random.one_in(200'000) ? random.below(edges.vertices) : 50 - random.below(700);
      edges.add((row + offset + edges.vertices) % edges.vertices, row);
    }
  }
  return edges;
}

/// Two coupled fields, each of which is also read at its own row.
Program coupled_diffusion(const Shape& item, const Reducer& sum) {
  Builder builder;
  const Relation graph = builder.relation();
  const Value weight = builder.input("weight", graph.edges, DType::float64);
  const Value start = builder.input("x", graph.sources, DType::float64, item);
  const Values last =
      repeat(builder.input("steps", DType::int64), {start, start * 2}, [&](const Values& now) {
        const auto message = [&] { return at_edge(weight) * at_source(now[0]); };
        const Value inflow = apply(graph, message, sum) * 0.125;
        return Values{(now[1] * 0.5) + inflow, now[0] - inflow};
      });
  return builder.finish({{"x", last[0]}, {"y", last[1]}});
}

Tensor fractions(Random& random, const Shape& shape) {
  Tensor tensor(DType::float64, shape);
  for (double& value : tensor.values<double>()) {
    value = static_cast<double>(random.below(1000)) / 1000;
  }
  return tensor;
}

TEST_CASE("a wavefront gives the bits of plain steps") {
  for (int seed = 0; seed < 6; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Edges edges = lopsided_ring(random);
    const bool is_wide = seed % 3 == 1;
    const Program program =
        coupled_diffusion(is_wide ? Shape{3} : Shape{},
                          seed % 3 == 2 ? reducers::sum().deterministic() : reducers::sum());
    const Tensors inputs{
        {"x", fractions(random, is_wide ? Shape{edges.vertices, 3} : Shape{edges.vertices})},
        {"weight", fractions(random, {edges.size()})},
        {"steps", Tensor::scalar<std::int64_t>(9 + random.below(12))}};
    for (const int ranks : {1, 3}) {
      Placement placement{.ranks = ranks,
                          .threads = 1 + (seed % 2),
                          .backend = Backend::llvm,
                          .shared_memory = seed < 3,
                          .cache_bytes = 0};
      const Outcome plain = run(program, edges, inputs, placement);
      placement.cache_bytes = 1'500'000;
      const Outcome tiled = run(program, edges, inputs, placement);
      CHECK(plain.tasks.find("wavefront") == std::string::npos);
      check_contains(tiled.tasks, "wavefront");
      CHECK(same_bits(tiled.outputs.at("x"), plain.outputs.at("x")));
      CHECK(same_bits(tiled.outputs.at("y"), plain.outputs.at("y")));
    }
  }
}

} // namespace
} // namespace tiga::test
