// Patterns against lists of their edges, and tiles against the reference executor.

#include <cmath>

#include "api/state.hpp"
#include "graph/implicit.hpp"
#include "graph/patterns.hpp"
#include "graph/whole.hpp"
#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

graph::Csr packed(const std::vector<std::int64_t>& bounds, bool causal) {
  const Tensor given(DType::int64, {std::ssize(bounds)});
  std::ranges::copy(bounds, given.values<std::int64_t>().begin());
  return graph::sequences(given, causal);
}

graph::Csr random_block(Random& random) {
  if (random.one_in(2)) {
    return random.one_in(2) ? graph::dense(random.below(5), random.below(5))
                            : packed({0, random.below(3), 2 + random.below(5)}, random.one_in(2));
  }
  std::vector<Shape> offsets(random.below(5));
  for (Shape& offset : offsets) {
    offset = {random.below(7) - 3, random.below(7) - 3};
  }
  return graph::stencil({1 + random.below(4), 1 + random.below(9)}, offsets, random.one_in(2));
}

void check_same_edges(const graph::Csr& one, const graph::Csr& other) {
  REQUIRE(std::ranges::equal(one.row_starts, other.row_starts));
  CHECK(one.owned_sources == other.owned_sources);
  for (std::int64_t edge = 0; edge < one.edges(); ++edge) {
    const std::int64_t row = one.row_of(edge);
    CHECK(one.source(row, edge) == other.source(row, edge));
    CHECK(one.field_row(row, edge) == other.field_row(row, edge));
  }
}

TEST_CASE("patterns are joined and transposed as lists of edges are") {
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    std::vector<graph::Csr> blocks(1 + random.below(4));
    std::ranges::generate(blocks, [&] { return random_block(random); });
    const graph::Csr implicit = graph::block_diagonal(blocks);
    std::ranges::transform(blocks, blocks.begin(), graph::listed);
    const graph::Csr stored = graph::block_diagonal(blocks);
    REQUIRE(graph::transposed(implicit).patterns != nullptr);
    check_same_edges(implicit, stored);
    check_same_edges(graph::transposed(implicit), graph::transposed(stored));
  }
}

constexpr std::int64_t width = 9;

Value times(Value vector, Value matrix) {
  return reduce(reshape(vector, {vector.shape()[0], 1}) * matrix, 0);
}

/// The gradients of attention, or of a network on the edges.
Program gradients_of(bool attends) {
  Builder builder;
  const Relation graph = builder.relation();
  const Value x = builder.input("x", graph.sources, DType::float64, {width});
  const Value first = builder.input("first", DType::float64, {2 * width, width});
  const Value second = builder.input("second", DType::float64, {width, width});
  const auto edge = [&] {
    const Value own = at_destination(x);
    const Value other = at_source(x);
    if (attends) {
      return EdgeResults{{reduce(own * other, 0), other}};
    }
    return EdgeResults{{tanh(times(tanh(times(concat({other, own}, 0), first)), second))}};
  };
  const Value y =
      apply(graph, edge, attends ? reducers::online_softmax() : reducers::sum()).of_rows[0];
  const Program loss = builder.finish({{"loss", reduce_rows(reduce(sin(y), 0))}});
  return differentiate(loss, attends ? std::vector<std::string>{"x"}
                                     : std::vector<std::string>{"x", "first", "second"})
      .joint;
}

Tensors inputs_for(Random& random, std::int64_t nodes) {
  Tensors inputs{{"x", Tensor(DType::float64, {nodes, width})},
                 {"first", Tensor(DType::float64, {2 * width, width})},
                 {"second", Tensor(DType::float64, {width, width})},
                 {"loss.cotangent", Tensor(DType::float64, {})}};
  for (const auto& [name, tensor] : inputs) {
    std::ranges::generate(tensor.values<double>(),
                          [&] { return (static_cast<double>(random.below(100)) - 49.5) / 100; });
  }
  return inputs;
}

void check_near(const Tensor& actual, const Tensor& expected) {
  const auto is_near = [](double one, double other) {
    return std::abs(one - other) <= 1e-10 * (1 + std::abs(other));
  };
  CHECK(std::ranges::equal(numbers_of(actual), numbers_of(expected), is_near));
}

TEST_CASE("tiles of ranges and of edges agree with the reference") {
  Random random(0);
  Runtime runtime({.transport = "local"});
  for (const bool attends : {true, false}) {
    const Program program = gradients_of(attends);
    for (const graph::Csr& csr :
         {packed({0, 3, 70, 75}, true), graph::stencil({5, 9}, {{0, 1}, {1, 1}}, false)}) {
      const Tensors inputs = inputs_for(random, csr.rows());
      Executable compiled(program, api::whole_graph(runtime, csr), tested_backend());
      Executable reference(program, api::whole_graph(runtime, graph::listed(csr)),
                           Backend::reference);
      const Tensors actual = compiled.run(inputs);
      for (const auto& [name, expected] : reference.run(inputs)) {
        check_near(actual.at(name).to({}), expected);
      }
      CHECK(compiled.explain().contains(": tiles") == (csr.patterns->ranges > 0));
    }
  }
}

TEST_CASE("tiles of edges serve ranks and pages") {
  const Program program = gradients_of(false);
  for (int seed = 0; seed < 4; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Edges edges = random_graph(random);
    const Tensors inputs = inputs_for(random, edges.vertices);
    const Tensors expected = run(program, edges, inputs, {.backend = Backend::reference}).outputs;
    check_near(run(program, edges, inputs, {.ranks = 3}).outputs.at("x.gradient"),
               expected.at("x.gradient"));
    for (const auto& [name, paged] :
         run(program, edges, inputs, {.page_rows = 7, .fields_on_disk = seed % 2 == 1}).outputs) {
      check_near(paged, expected.at(name));
    }
  }
}

} // namespace
} // namespace tiga::test
