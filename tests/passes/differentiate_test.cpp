// What only C++ can write: node regions, outputs of edges, scans and collectives. The Python tests
// cover the operations and the reducers.

#include <cmath>

#include "passes/passes.hpp"
#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

Tensor random_reals(Random& random, const Shape& shape) {
  Tensor tensor(DType::float64, shape);
  for (double& value : tensor.values<double>()) {
    value = (static_cast<double>(random.below(1'000'000)) / 500'000) - 1;
  }
  return tensor;
}

Program everything() {
  Builder builder;
  const Relation graph = builder.relation();
  const Value x = builder.input("x", graph.sources, DType::float64, {2});
  const Value w = builder.input("w", graph.edges, DType::float64);
  const Value p = builder.input("p", DType::float64, {2});
  const auto edge = [&] {
    const Value sent = sin((at_source(x) * at_edge(w)) + (at_destination(x) * p));
    return EdgeResults{{sent}, {{sent}, {sent * sent, Fold::sum}, {sent, Fold::min}}};
  };
  const auto node = [&](const Values& reduced) {
    return std::vector<Output>{{reduced[0] * at_destination(x)}, {reduced[0] * p, Fold::max}};
  };
  const ApplyResults first = apply(graph, edge, reducers::max(), node);
  const auto step = [&](const Values& state) {
    const Value next = tanh(state[0] * at_edge(first.of_edges[0])) + at_source(x);
    return EdgeResults{{next}, {{next * state[0]}}};
  };
  const ApplyResults second = scan(transpose(graph), {first.of_rows[0]}, step, Direction::backward);
  const Value total = all_reduce(first.of_edges[1] * first.of_edges[2] * first.of_rows[1]);
  return builder.finish({{"rows", second.of_rows[0] * total}, {"edges", second.of_edges[0]}});
}

/// Compares each gradient with central differences of the outputs' product with the cotangents.
/// Returns the inputs of the joint program.
Tensors check_gradients(const Program& program, const Tensors& inputs, Random& random) {
  const Edges edges = base_case();
  std::vector<std::string> names;
  for (const auto& [name, tensor] : inputs) {
    names.push_back(name);
  }
  const Derivative derivative = differentiate(Program::parse(program.text()), names);
  const Tensors outputs = run(program, edges, inputs).outputs;
  Tensors with_cotangents = inputs;
  for (const auto& [name, tensor] : outputs) {
    with_cotangents[name + ".cotangent"] = random_reals(random, tensor.shape());
  }
  Tensors with_saved = with_cotangents;
  for (const auto& [name, tensor] : run(derivative.forward, edges, inputs).outputs) {
    if (outputs.contains(name)) {
      CHECK(same_bits(tensor, outputs.at(name)));
    } else {
      with_saved[name] = tensor;
    }
  }
  const auto loss = [&] {
    double sum = 0;
    for (const auto& [name, tensor] :
         run(program, edges, inputs, {.backend = Backend::reference}).outputs) {
      const std::vector<double> values = numbers_of(tensor);
      for (std::size_t index = 0; index < values.size(); ++index) {
        sum += values[index] * with_cotangents.at(name + ".cotangent").at<double>(index);
      }
    }
    return sum;
  };
  const Tensors joint =
      run(derivative.joint, edges, with_cotangents, {.backend = Backend::reference}).outputs;
  const Tensors backward = run(derivative.backward, edges, with_saved).outputs;
  for (const auto& [name, tensor] : inputs) {
    constexpr double step = 1e-6;
    std::size_t index = 0;
    for (double& value : tensor.values<double>()) {
      const double given = std::exchange(value, value + step);
      const double above = loss();
      value = given - step;
      const auto slope = doctest::Approx((above - loss()) / (2 * step)).epsilon(1e-6);
      value = given;
      CHECK(joint.at(name + ".gradient").at<double>(index) == slope);
      CHECK(backward.at(name + ".gradient").at<double>(index++) == slope);
    }
  }
  return with_cotangents;
}

TEST_CASE("first and second derivatives match differences, also of a fused program") {
  Random random(3);
  const Tensors inputs{{"x", random_reals(random, {3, 2})},
                       {"w", random_reals(random, {5})},
                       {"p", random_reals(random, {2})}};
  check_gradients(Program(passes::optimize(everything().code())), inputs, random);
  const Tensors more = check_gradients(everything(), inputs, random);
  check_gradients(differentiate(everything(), {"p", "w", "x"}).joint, more, random);
}

TEST_CASE("derivatives pass through loops, and through those of a derivative") {
  Builder builder;
  const Relation graph = builder.relation();
  const Value x = builder.input("x", graph.sources, DType::float64);
  const Value w = builder.input("w", graph.edges, DType::float64);
  const auto step = [&](const Values& state) {
    const Value y = apply(graph, [&] { return sin(at_edge(w) * at_source(state[0])); });
    const Value top = all_reduce(reduce_rows(y, Fold::max), Fold::max);
    return Values{state[1] + (y * top / 8), state[0]};
  };
  const Program program = builder.finish({{"y", repeat(3, {x, x * x}, step)[0]}});
  Random random(4);
  const Tensors inputs{{"x", random_reals(random, {3})}, {"w", random_reals(random, {5})}};
  const Tensors more = check_gradients(program, inputs, random);
  check_gradients(differentiate(program, {"w", "x"}).joint, more, random);
}

TEST_CASE("gradients cross ranks, and an integer has none") {
  Builder builder;
  const Relation graph = builder.relation();
  const Value x = builder.input("x", graph.sources, DType::float64);
  const Value w = builder.input("w", graph.edges, DType::float64);
  builder.input("steps", DType::int64);
  const Value y = apply(graph, [&] { return at_edge(w) * at_source(x); });
  const Program program = builder.finish({{"y", y}});
  const Tensors inputs{{"x", Tensor::of<double>({1, 2, 3})},
                       {"w", Tensor::of<double>({2, 3, 4, 5, 6})},
                       {"y.cotangent", Tensor::of<double>({1, 1, 1})}};
  const Tensors found =
      run(differentiate(program, {"w", "x"}).joint, base_case(), inputs, {3}).outputs;
  CHECK(numbers_of(found.at("w.gradient")) == std::vector<double>{1, 3, 2, 1, 2});
  CHECK(numbers_of(found.at("x.gradient")) == std::vector<double>{7, 10, 3});

  check_contains(error_of([&] { differentiate(program, {"steps"}); }), "has no gradient");
}

TEST_CASE("a space without a relation needs its size") {
  Builder builder;
  const Value x = builder.input("x", {"samples"}, DType::float16);
  const Program program = builder.finish({{"total", reduce_rows(cast(x, DType::float32))}});
  Runtime runtime;
  const Tensor values = Tensor::of<Float16>({Float16(2048), Float16(1)});
  for (const Backend backend : {tested_backend(), Backend::reference}) {
    Executable sum(runtime, program, {}, backend,
                   {.extents = {{"samples", 2}}, .fixed = {{"x", values}}});
    CHECK(sum.run().at("total").to({}).at<float>() == 2049);
  }
  check_contains(error_of([&] { Executable(runtime, program, {}); }), "its size is not given");
  check_contains(error_of([&] { x + x; }), "only stores values");
}

} // namespace
} // namespace tiga::test
