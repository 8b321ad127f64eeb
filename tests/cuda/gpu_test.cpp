// What only a GPU has: teams, pieces of rows, streams, and loops that run ahead of the host.

#include <cmath>
#include <thread>

#include <dlfcn.h>

#include "device/memory.hpp"
#include "device/stream.hpp"
#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

const Device gpu = Device::cuda();

Tensor small_integers(Random& random, const Shape& shape) {
  Tensor tensor(DType::float32, shape);
  for (float& value : tensor.values<float>()) {
    value = static_cast<float>(random.below(9) - 4);
  }
  return tensor;
}

/// Rows of every length that changes a crew, and a hub of many pieces.
Edges all_degrees(Random& random) {
  Edges edges{60, {}, {}};
  for (std::int64_t row = 0; row < edges.vertices; ++row) {
    for (std::int64_t edge = row == 31 ? 2500 : row * row % 71; edge > 0; --edge) {
      edges.add(random.below(edges.vertices), row);
    }
  }
  return edges;
}

void check_against_reference(const Program& program, const Edges& edges, const Tensors& inputs,
                             int ranks) {
  const Tensors found = run(program, edges, inputs, {ranks, 1, Backend::cuda}).outputs;
  for (const auto& output : run(program, edges, inputs, {1, 1, Backend::reference}).outputs) {
    CAPTURE(output.first);
    CHECK(numbers_of(found.at(output.first)) == numbers_of(output.second));
  }
}

TEST_CASE("sums and maxima of every kind of width, with their gradients") {
  Random random(1);
  const Edges edges = all_degrees(random);
  for (const std::int64_t width : {1, 3, 8, 12, 33, 64, 100, 256, 1100}) {
    CAPTURE(width);
    Builder builder;
    const Relation graph = builder.relation();
    const Value x = builder.input("x", graph.sources, DType::float32, {width});
    const Value w = builder.input("w", graph.edges, DType::float32);
    const Reducer reducer = width % 3 == 0 || width == 1 ? reducers::max() : reducers::sum();
    const Value y = apply(graph, [&] { return at_edge(w) * at_source(x); }, reducer);
    const Program program = builder.finish({{"y", y}});
    Tensors inputs{{"x", small_integers(random, {edges.vertices, width})},
                   {"w", small_integers(random, {edges.size()})}};
    const int ranks = width % 4 == 0 ? 2 : 1;
    check_against_reference(program, edges, inputs, ranks);
    inputs["y.cotangent"] = small_integers(random, {edges.vertices, width});
    check_against_reference(differentiate(program, {"x", "w"}).joint, edges, inputs, ranks);
  }
}

TEST_CASE("values for each head meet their head's elements, however those lie among the lanes") {
  Random random(2);
  const Edges edges = random_graph(random);
  for (const Shape& item :
       {Shape{4, 16}, {8, 32}, {3, 8}, {5, 12}, {2, 4, 8}, {2, 200}, {40, 30}}) {
    CAPTURE(item[0]);
    Builder builder;
    const Relation graph = builder.relation();
    const Value x = builder.input("x", graph.sources, DType::float32, item);
    const Value p = builder.input("p", DType::float32, item);
    const auto last = static_cast<int>(item.size()) - 1;
    Shape heads = item;
    heads.back() = 1;
    const auto edge = [&] {
      const Value score = reshape(reduce(at_source(x) * at_destination(x), last), heads);
      const Value sent = maximum(score, -3) * at_source(x);
      return EdgeResults{{sent, reduce(score, 0), reduce(minimum(score, 3) * p, 0, Fold::max)},
                         {{score}, {minimum(score, 1) * p, Fold::sum}}};
    };
    const ApplyResults results = apply(graph, edge, reducers::sum());
    const Program program = builder.finish({{"sums", results.of_rows[0]},
                                            {"over heads", results.of_rows[1]},
                                            {"columns", results.of_rows[2]},
                                            {"scores", results.of_edges[0]},
                                            {"total", results.of_edges[1]}});
    Shape field = item;
    field.insert(field.begin(), edges.vertices);
    check_against_reference(
        program, edges, {{"x", small_integers(random, field)}, {"p", small_integers(random, item)}},
        1);
  }
}

Program weighted_sum(std::int64_t width) {
  Builder builder;
  const Relation graph = builder.relation();
  const Value x = builder.input("x", graph.sources, DType::float32, {width});
  const Value w = builder.input("w", graph.edges, DType::float32);
  return builder.finish({{"y", apply(graph, [&] { return at_edge(w) * at_source(x); })}});
}

/// The base case, with each x repeated four times.
struct BaseCase {
  Runtime runtime;
  Executable sum{weighted_sum(4), base_case().spread_over(runtime), Backend::cuda};
  Tensor x = Tensor::of<float>({1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3}, {3, 4});
  Tensor w = Tensor::of<float>({2, 3, 4, 5, 6}).to(gpu);

  static void check(const Tensor& y) {
    CHECK(numbers_of(y) == std::vector<double>{11, 11, 11, 11, 8, 8, 8, 8, 17, 17, 17, 17});
  }
};

/// How much the stand-in's count of `name` grows in `action`. A real driver keeps none.
std::optional<std::int64_t> counted(const char* name, const std::function<void()>& action) {
  const auto count = reinterpret_cast<std::int64_t (*)(const char*)>(
      dlsym(dlopen(device::driver().from.path().c_str(), RTLD_NOW), "tiga_stand_in_count"));
  const std::int64_t before = count == nullptr ? 0 : count(name);
  action();
  return count == nullptr ? std::nullopt : std::optional(count(name) - before);
}

TEST_CASE_FIXTURE(BaseCase, "a call follows the caller's stream and allocator, and never waits") {
  const device::Owned stream = device::side_stream(gpu);
  const Buffer pinned = device::pinned_buffer(gpu, x.buffer().size());
  device::copy(pinned, x.buffer());
  const Tensor late(x.dtype(), x.shape(), device::zeros(gpu, pinned.size()));
  const Buffer lent = device::zeros(gpu, 1024);
  device::finish(gpu);
  const device::Context context(gpu);
  // By the driver alone, so that Tiga knows nothing of what the stream has.
  device::driver().upload(late.buffer().data(), pinned.data(), pinned.size(), stream.get());
  const StreamScope scope(gpu, stream.get(), [&](std::size_t) {
    return std::shared_ptr<std::byte>(lent.data(), [](std::byte*) {});
  });
  Tensor y;
  CHECK(counted("waits", [&] { y = sum.run({{"x", late}, {"w", w}}).at("y"); }).value_or(0) == 0);
  CHECK(y.buffer().data() == lent.data());
  device::driver().download(pinned.data(), lent.data(), pinned.size(), stream.get());
  device::driver().finish_stream(stream.get());
  check({y.dtype(), y.shape(), pinned});
}

TEST_CASE_FIXTURE(BaseCase,
                  "a result can be read on any stream and thread, after its own is gone") {
  Tensor y;
  std::thread([&] {
    const device::Owned stream = device::side_stream(gpu);
    const StreamScope scope(gpu, stream.get());
    y = sum.run({{"x", x.to(gpu)}, {"w", w}}).at("y");
  }).join();
  check(y.to({}));
  check_contains(error_of([&] { y.at<float>(); }), "the tensor is on a GPU");
}

TEST_CASE_FIXTURE(BaseCase, "inputs need not be aligned, and outputs can be the caller's") {
  const Buffer shifted = device::zeros(gpu, x.buffer().size() + 4).slice(4, x.buffer().size());
  device::copy(shifted, x.buffer());
  const std::vector<std::optional<Tensor>> inputs{Tensor(x.dtype(), x.shape(), shifted), w};
  const Tensor y = x.to(gpu);
  sum.run_in_order(inputs, {&y, 1});
  check(y.to({}));
  check_contains(error_of([&] { sum.run_in_order(inputs, {&x, 1}); }), "must be on cuda:0");
  check_contains(error_of([&] { sum.run_in_order(inputs, {&w, 1}); }), "the output");
}

TEST_CASE("a missing or full GPU is an error, after which work goes on") {
  check_contains(error_of([] { Tensor::scalar(1.0).to(Device::cuda(999)); }),
                 "there is no cuda:999");
  check_contains(error_of([] { device::zeros(gpu, std::size_t{1} << 42); }),
                 "out of memory on cuda:0: could not allocate 4398046511104 bytes");
  CHECK(Tensor::scalar(2.5).to(gpu).to({}).at<double>() == 2.5);
}

TEST_CASE("a loop stops at the right step, though the host looks only now and then") {
  // The two values trade places, and one is a copy, so a step too many would show anywhere.
  Builder builder;
  const Value wanted = builder.input("wanted", DType::int64);
  const Value limit = builder.input("limit", DType::int64);
  const Value zero = builder.constant(0, DType::int64);
  const auto looped = while_loop(
      limit, {zero, zero, zero}, [&](const Values& state) { return state[0] < wanted; },
      [](const Values& state) { return Values{state[0] + 1, state[2] + state[0], state[1]}; });
  const Program program = builder.finish(
      {{"one", looped.state[1]}, {"other", looped.state[2]}, {"steps", looped.iterations}});
  Runtime runtime;
  Executable loop(runtime, program, {}, Backend::cuda);
  for (const auto& [stop, bound] : std::vector<std::pair<std::int64_t, std::int64_t>>{
           {0, 9}, {1, 9}, {6, 9}, {9, 0}, {50, 7}, {14, 500}, {45, 500}, {318, 500}, {999, 101}}) {
    const std::int64_t steps = std::min(stop, bound);
    std::array<std::int64_t, 2> values{};
    for (std::int64_t step = 0; step < steps; ++step) {
      values = {values[1] + step, values[0]};
    }
    Tensors found;
    const Tensors inputs{{"wanted", Tensor::scalar(stop)}, {"limit", Tensor::scalar(bound)}};
    CHECK(counted("waits", [&] { found = loop.run(inputs); }).value_or(0) <= 12 + (steps / 8));
    CHECK(found.at("steps").to({}).at<std::int64_t>() == steps);
    CHECK(found.at("one").to({}).at<std::int64_t>() == values[0]);
    CHECK(found.at("other").to({}).at<std::int64_t>() == values[1]);
  }
}

TEST_CASE("more steps of a loop are a graph's, and allocate nothing more") {
  Runtime runtime;
  const Graph graph = Graph::read(runtime, "rmat:6");
  const Program program = programs::pagerank({.to_tolerance = false});
  Executable on_gpu(program, graph, Backend::cuda);
  const auto ranks_after = [](Executable& executable, std::int64_t steps) {
    const Tensors inputs{{"damping", Tensor::scalar(0.99)}, {"iterations", Tensor::scalar(steps)}};
    return numbers_of(executable.run(inputs).at("rank").to({}));
  };
  for (const char* what : {"launches", "allocations", "waits"}) {
    CAPTURE(what);
    CHECK(counted(what, [&] { ranks_after(on_gpu, 81); }) ==
          counted(what, [&] { ranks_after(on_gpu, 161); }));
  }
  Executable reference(program, graph, Backend::reference);
  const std::vector<double> expected = ranks_after(reference, 81);
  const std::vector<double> found = ranks_after(on_gpu, 81);
  CHECK(std::ranges::equal(found, expected,
                           [](double one, double other) { return std::abs(one - other) < 1e-14; }));
}

TEST_CASE("ranks of a host take its GPUs in turn, and all their memory comes back") {
  const auto job = [] {
    Runtime::run_on_threads(3, [](Runtime& runtime) {
      CHECK(runtime.gpu().ordinal == runtime.rank() % device::gpu_count());
      const Tensor own = Tensor::scalar<std::int64_t>(runtime.rank()).to(runtime.gpu());
      CHECK(runtime.all_reduce(own, Fold::sum).to({}).at<int>() == 3);
      CHECK(runtime.all_gather(own).device() == runtime.gpu());
      Executable ranks(programs::pagerank({}), Graph::read(runtime, "rmat:6"), Backend::cuda);
      const Tensors given{{"damping", Tensor::scalar(0.5)},
                          {"iterations", Tensor::scalar<std::int64_t>(99)},
                          {"tolerance", Tensor::scalar(1e-3)}};
      CHECK(ranks.run(given).at("rank").device() == runtime.gpu());
    });
  };
  const auto settle = [] {
    for (int ordinal = 0; ordinal < std::min(device::gpu_count(), 3); ++ordinal) {
      device::finish(Device::cuda(ordinal));
    }
  };
  settle();
  CHECK(counted("bytes", [&] { job(), settle(); }).value_or(0) == 0);
}

} // namespace
} // namespace tiga::test
