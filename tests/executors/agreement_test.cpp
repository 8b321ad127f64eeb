// The compiling executors against the reference, on random programs and graphs.

#include <cmath>
#include <cstdlib>
#include <set>

#include "base/numbers.hpp"
#include "tests/support/random_program.hpp"

namespace tiga::test {
namespace {

/// TIGA_TEST_PROGRAMS raises it for a long run.
int program_count() {
  const char* chosen = std::getenv("TIGA_TEST_PROGRAMS");
  return chosen == nullptr ? 80 : parse_number<int>(chosen).value_or(0);
}

/// A GPU has no sliced layout.
bool on_gpu() {
  return tested_backend() == Backend::cuda;
}

void check_close(const Tensor& actual, const Tensor& expected, bool exact) {
  REQUIRE(actual.dtype() == expected.dtype());
  REQUIRE(actual.shape() == expected.shape());
  if (!is_floating(actual.dtype())) {
    CHECK(same_bits(actual, expected));
    return;
  }
  const double rounding = actual.dtype() == DType::float32 ? 2e-3 : 1e-10;
  const std::vector<double> got = numbers_of(actual);
  const std::vector<double> wanted = numbers_of(expected);
  const auto [wrong, right] = std::ranges::mismatch(got, wanted, [&](double one, double other) {
    return one == other || (!exact && std::abs(one - other) <= rounding * (1 + std::abs(other)));
  });
  if (wrong != got.end()) {
    FAIL_CHECK("element ", wrong - got.begin(), " is ", *wrong, ", not ", *right);
  }
}

TEST_CASE("random programs agree with the reference on any ranks and threads") {
  std::set<std::string> layouts;
  for (int seed = 0; seed < program_count(); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Edges edges = random_graph(random);
    const auto [program, inputs, exact] = random_program(random, edges);
    const Tensors expected = run(program, edges, inputs, {.backend = Backend::reference}).outputs;
    const int ranks = random.pick<int>({2, 3, 3, 5, 8});
    const Backend backend = seed % 8 == 0 ? Backend::reference : tested_backend();
    for (const Placement placement : {Placement{1, 2}, {ranks, 1, backend}}) {
      CAPTURE(placement.ranks);
      const Outcome actual = run(program, edges, inputs, placement);
      for (const auto& [name, tensor] : expected) {
        const std::string output = name;
        CAPTURE(output);
        check_close(actual.outputs.at(name), tensor, exact);
      }
      for (const char* layout : {": rows", ": split rows", ": sliced"}) {
        if (actual.tasks.find(layout) != std::string::npos) {
          layouts.insert(layout);
        }
      }
    }
  }
  CHECK(layouts.size() == (on_gpu() ? 2 : 3));
}

TEST_CASE("random programs give the same on paged graphs") {
  for (int seed = 0; seed < program_count() / 2; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Edges edges = random_graph(random);
    const auto [program, inputs, exact] = random_program(random, edges);
    const Tensors paged = run(program, edges, inputs,
                              {.ranks = seed % 4 == 3 ? 3 : 1,
                               .threads = 2,
                               .page_rows = 1 + random.below(20),
                               .fields_on_disk = seed % 2 == 1 || random.one_in(2)})
                              .outputs;
    for (const auto& [name, tensor] :
         run(program, edges, inputs, {.backend = Backend::reference}).outputs) {
      check_close(paged.at(name), tensor, exact);
    }
  }
}

Tensor small_integers(Random& random, const Shape& shape) {
  Tensor tensor(DType::float64, shape);
  for (double& value : tensor.values<double>()) {
    value = static_cast<double>(random.below(7) - 3);
  }
  return tensor;
}

/// Two steps with a source, a destination and an edge field, and then one that keeps its messages.
Program two_steps(const Reducer& reducer, const Shape& item) {
  Builder builder;
  const Relation graph = builder.relation();
  const Value x = builder.input("x", graph.sources, DType::float64, item);
  const Value y = builder.input("y", graph.sources, DType::float64);
  const Value w = builder.input("w", graph.edges, DType::float64);
  const auto message = [&](Value field) {
    return (at_edge(w) * at_source(field)) + at_source(y) - at_destination(y);
  };
  const Value last = repeat(2, {x}, [&](const Values& state) {
    return Values{apply(graph, [&] { return message(state[0]); }, reducer)};
  })[0];
  const auto keep = [&] { return EdgeResults{{}, {{message(last)}}}; };
  return builder.finish({{"x", last}, {"sent", apply(graph, keep, reducer).of_edges[0]}});
}

TEST_CASE("graphs of several tiles give the sums of a plain loop in every layout") {
  Random random(1);
  for (const bool skewed : {true, false}) {
    const Edges edges = skewed ? skewed_graph(random) : banded_graph(random);
    for (const auto& [order, width, layout] : {std::tuple(Order::free, 1, "sliced"),
                                               {Order::free, 3, "rows"},
                                               {Order::strict, 1, "rows"}}) {
      const Tensors inputs{{"x", small_integers(random, {edges.vertices, width})},
                           {"y", small_integers(random, {edges.vertices})},
                           {"w", small_integers(random, {edges.size()})}};
      const std::vector<double> y = numbers_of(inputs.at("y"));
      const std::vector<double> w = numbers_of(inputs.at("w"));
      std::vector<double> x = numbers_of(inputs.at("x"));
      std::vector<double> sent(edges.size() * width);
      for (int step = 0; step < 3; ++step) {
        std::vector<double> sums(x.size());
        for (std::int64_t slot = 0; slot < std::ssize(sent); ++slot) {
          const std::int64_t from = edges.sources[slot / width];
          const std::int64_t to = edges.destinations[slot / width];
          sent[slot] = (w[slot / width] * x[(from * width) + (slot % width)]) + y[from] - y[to];
          sums[(to * width) + (slot % width)] += sent[slot];
        }
        x = step < 2 ? sums : x;
      }

      Reducer reducer = reducers::sum();
      reducer.order = order;
      for (const Placement placement : {Placement{1, 2}, {2}, {3}}) {
        const Outcome actual = run(two_steps(reducer, {width}), edges, inputs, placement);
        check_contains(actual.tasks,
                       (on_gpu() ? "rows" : layout) + std::string(skewed ? " by degree," : ","));
        CHECK(numbers_of(actual.outputs.at("x")) == x);
        CHECK(numbers_of(actual.outputs.at("sent")) == sent);
      }
    }
  }
}

TEST_CASE("the bits do not depend on the threads, nor a strict fold's on the ranks") {
  Random random(2);
  const Edges edges = skewed_graph(random);
  Tensor x(DType::float32, {edges.vertices});
  for (float& value : x.values<float>()) {
    value = std::ldexp(static_cast<float>(random.below(1000) - 500),
                       static_cast<int>(random.below(20)));
  }
  const Tensors inputs{{"x", x}, {"steps", Tensor::scalar<std::int64_t>(2)}};
  const auto result = [&](bool deterministic, const Placement& placement) {
    const programs::PropagateOptions options{
        .dtype = DType::float32, .weighted = false, .deterministic = deterministic};
    return run(programs::propagate(options), edges, inputs, placement).outputs.at("x");
  };
  const Tensor strict = result(true, {});
  const Tensor free = result(false, {2, 1});
  CHECK_FALSE(same_bits(strict, free)); // so the order does matter to these numbers
  CHECK(same_bits(free, result(false, {2, 7})));
  CHECK(same_bits(strict, result(true, {3, 2, tested_backend(), Partition::entities})));
  CHECK(same_bits(strict, result(true, {5, 1, tested_backend(), Partition::edges})));
}

} // namespace
} // namespace tiga::test
