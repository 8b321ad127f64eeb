#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

using Numbers = std::vector<double>;

Tensor count_of(std::int64_t count) {
  return Tensor::scalar(count);
}

Tensors base_inputs() {
  return {{"x", Tensor::of<double>({1, 2, 3})},
          {"weight", Tensor::of<double>({2, 3, 4, 5, 6})},
          {"steps", count_of(1)}};
}

TEST_CASE("ranks that own nothing, or have no ghosts, still take part") {
  for (const int ranks : {1, 2, 3, 5, 8}) {
    for (const Backend backend : {Backend::llvm, Backend::reference}) {
      const Placement placement{ranks, 1, backend, Partition::entities};
      const Outcome base = run(programs::propagate(), base_case(), base_inputs(), placement);
      CHECK(numbers_of(base.outputs.at("x")) == Numbers{11, 8, 17});

      const Tensors inputs{{"x", Tensor::of<double>({3, 0})}, {"steps", count_of(1)}};
      const Program program = programs::propagate({.weighted = false});
      CHECK(numbers_of(run(program, {2, {0}, {1}}, inputs, placement).outputs.at("x")) ==
            Numbers{0, 3});
    }
  }
}

TEST_CASE("an apply overlaps its exchange, and an edge field is arranged outside the loop") {
  const Placement two{2, 1, Backend::llvm, Partition::entities};
  CHECK(run(programs::propagate(), base_case(), base_inputs(), two).tasks ==
        "copy\n"
        "arrange\n"
        "loop\n"
        "  pack\n"
        "  exchange: 16 bytes\n"
        "  interior: sliced, 1 blocks\n"
        "  unpack\n"
        "  boundary\n"
        "copy: x\n");
}

TEST_CASE("a loop's state may be swapped, repeated, replaced and nested") {
  Builder builder;
  const Value a = builder.input("a", DType::int64);
  const Value one = builder.constant(1, DType::int64);
  const Values last = repeat(3, {a, a + 1, a + 2, a + 2, a}, [&](const Values& s) {
    const Value inner = repeat(s[4], {s[2]}, [&](const Values& t) { return Values{t[0] + a}; })[0];
    return Values{s[1], s[0], inner, inner, one};
  });
  const WhileResults doubled = while_loop(
      a, {one}, [](const Values& s) { return s[0] < 20; },
      [](const Values& s) { return Values{2 * s[0]}; });
  Values all = last;
  all.insert(all.end(), {doubled.state[0], doubled.iterations});
  for (Value& value : all) {
    value = reshape(value, {1});
  }
  const Program program = builder.finish({{"y", concat(all, 0)}});

  Runtime runtime;
  for (const Backend backend : {Backend::llvm, Backend::reference}) {
    Executable executable(runtime, program, {}, backend);
    const Tensor a_is_10 = count_of(10);
    const Tensor first = executable.run({{"a", a_is_10}}).at("y");
    CHECK(numbers_of(executable.run({{"a", count_of(2)}}).at("y")) ==
          Numbers{3, 2, 12, 12, 1, 4, 2});
    CHECK(numbers_of(executable.run({{"a", count_of(0)}}).at("y")) == Numbers{1, 0, 2, 2, 1, 1, 0});
    CHECK(numbers_of(first) == Numbers{11, 10, 132, 132, 1, 32, 5});
    CHECK(a_is_10.at<int>() == 10);
    check_contains(error_of([&] { executable.run({{"a", count_of(-1)}}); }), "cannot be negative");
  }
}

TEST_CASE("a rectangular matrix has an ownership for each side") {
  const Scratch scratch;
  const std::string path = scratch.write(
      "wide.mtx",
      "%%MatrixMarket matrix array integer general\n2 5\n1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n");
  Builder builder;
  const Relation matrix = builder.bipartite_relation();
  const Value x = builder.input("x", matrix.sources, DType::float64);
  const Value a = builder.input("a", matrix.edges, DType::float64);
  const Program product =
      builder.finish({{"y", apply(matrix, [&] { return at_edge(a) * at_source(x); })}});
  const std::string field = scratch.write("x.txt", "1 1\n2 10\n3 100\n4 1000\n5 10000\n");
  Runtime::run_on_threads(3, [&](Runtime& runtime) {
    const Graph graph = Graph::read(runtime, path, {.matrix_as = MatrixAs::matrix});
    const Tensors inputs{{"x", read_field(graph, field)},
                         {"a", graph.weights().value_or(Tensor())}};
    Numbers expected;
    for (const std::uint64_t row : graph.owned_ids()) {
      expected.push_back(row == 1 ? 97531 : 108642);
    }
    CHECK(numbers_of(Executable(product, graph).run(inputs).at("y")) == expected);
    check_contains(error_of([&] { Executable(programs::pagerank(), graph); }),
                   "2 rows and 5 columns");
  });
}

TEST_CASE("wrong inputs are named, with both shapes") {
  Runtime runtime;
  Executable executable(programs::propagate(), base_case().spread_over(runtime));
  Tensors inputs = base_inputs();
  const auto error = [&] { return error_of([&] { executable.run(inputs); }); };
  inputs["x"] = Tensor::of<float>({1, 2});
  CHECK(error() == "the input 'x' must be float64[3] on rank 0, but is float32[2]");
  inputs.erase("x");
  CHECK(error() == "the input 'x' is missing");
  inputs["z"] = Tensor();
  CHECK(error() == "the program has no input 'z'");
}

TEST_CASE("ranks with different programs or step counts get an error, not a result") {
  for (const bool same_program : {false, true}) {
    const auto body = [&](Runtime& runtime) {
      const bool odd = runtime.rank() == 1;
      const Shape features{odd && !same_program ? 3 : 2};
      const Program program =
          programs::propagate({.features = features, .weighted = false, .from_ones = true});
      Executable(program, base_case().spread_over(runtime)).run({{"steps", count_of(odd ? 1 : 2)}});
    };
    check_contains(error_of([&] { Runtime::run_on_threads(3, body); }), "disagree");
  }
}

} // namespace
} // namespace tiga::test
