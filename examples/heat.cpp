// Heat spreads over a graph from its first vertex, until no vertex is warmer than a limit.
//
//   c++ -std=c++23 heat.cpp $(pkg-config --cflags --libs tiga) -o heat
//   mpirun -n 2 ./heat grid:20x20x20

#include <iostream>

#include <tiga/tiga.hpp>

using namespace tiga;

namespace {

Program heat_flow() {
  Builder builder;
  const Relation graph = builder.relation();
  const Value start = builder.input("temperature", graph.destinations, DType::float64);

  const auto too_hot = [](const Values& state) {
    return all_reduce(reduce_rows(state[0], Fold::max), Fold::max) > 0.01;
  };
  const auto step = [&](const Values& state) {
    const Value now = state[0];
    const Value inflow = apply(graph, [&] { return at_source(now) - at_destination(now); });
    return Values{now + (0.02 * inflow)};
  };
  const WhileResults last = while_loop(1000, {start}, too_hot, step);
  return builder.finish(
      {{"steps", last.iterations}, {"heat", all_reduce(reduce_rows(last.state[0]))}});
}

} // namespace

int main(int count, char** arguments) try {
  Runtime runtime;
  const Graph graph = Graph::read(runtime, count > 1 ? arguments[1] : "grid:20x20x20");

  std::vector<double> temperature; // of this rank's vertices
  for (const std::uint64_t id : graph.owned_ids()) {
    temperature.push_back(id == 0 ? 1 : 0);
  }
  const Tensors result =
      Executable(heat_flow(), graph).run({{"temperature", Tensor::of(temperature)}});

  if (runtime.rank() == 0) {
    std::cout << "cool after " << result.at("steps").at<int>() << " steps; the total heat is "
              << result.at("heat").at<double>() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
