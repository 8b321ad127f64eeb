#include <numeric>

#include "api/state.hpp"
#include "partition/locality.hpp"
#include "partition/partitioner.hpp"
#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

constexpr std::int64_t side = 200;

/// A square lattice whose ids say nothing of its shape. Its edges run right and down, or both ways.
Edges shuffled_lattice(bool both_ways) {
  std::vector<std::int64_t> ids(side * side);
  std::iota(ids.begin(), ids.end(), 0);
  Random random(1);
  for (std::int64_t place = 1; place < std::ssize(ids); ++place) {
    std::swap(ids[place], ids[random.below(place + 1)]);
  }
  Edges edges{side * side, {}, {}};
  for (std::int64_t place = 0; place < side * side; ++place) {
    for (const std::int64_t next :
         {(place + 1) % side == 0 ? side * side : place + 1, place + side}) {
      if (next < side * side) {
        edges.add(ids[place], ids[next]);
      }
      if (next < side * side && both_ways) {
        edges.add(ids[next], ids[place]);
      }
    }
  }
  return edges;
}

std::vector<Split::Part> split_by_locality(Runtime& runtime, const Graph& graph, int parts,
                                           std::int64_t fitting_size) {
  const partition::LocalGraph& local = graph.state()->prepared.local();
  comm::Communicator& comm = runtime.state()->comm;
  const partition::Parts owners = partition::parts_by_locality(comm, local, parts, fitting_size);
  return partition::measure(comm, local, owners, parts);
}

void check_balance(const std::vector<Split::Part>& parts, const Graph& graph) {
  const auto all = static_cast<double>(graph.edges() + (2 * graph.vertices()));
  for (const Split::Part& part : parts) {
    CHECK(std::abs((static_cast<double>(part.work() * parts.size()) / all) - 1) <= 0.2);
  }
}

TEST_CASE("a lattice is cut nearly as little as by squares, whether or not it fits one rank") {
  for (const bool both_ways : {true, false}) {
    const Edges edges = shuffled_lattice(both_ways);
    const double by_squares = (both_ways ? 12.0 : 6.0) * side; // 16 of them
    for (const int ranks : {1, 3}) {
      Runtime::run_on_threads(ranks, [&](Runtime& runtime) {
        const Graph graph = edges.spread_over(runtime);
        for (const auto& [fitting_size, allowed] : {std::pair(1 << 20, 1.2), {100'000, 1.8}}) {
          const std::vector<Split::Part> parts =
              split_by_locality(runtime, graph, 16, fitting_size);
          std::int64_t cut = 0;
          for (const Split::Part& part : parts) {
            cut += part.cut_edges;
          }
          CHECK(cut <= allowed * by_squares);
          check_balance(parts, graph);
        }
      });
    }
  }
}

TEST_CASE("the parts of a graph with hubs and isolated vertices are even too") {
  Runtime::run_on_threads(2, [](Runtime& runtime) {
    const Graph graph = Graph::read(runtime, "rmat:13:8");
    for (const std::int64_t fitting_size : {1 << 20, 1 << 12}) {
      check_balance(split_by_locality(runtime, graph, 8, fitting_size), graph);
    }
  });
}

TEST_CASE("the automatic partition takes locality only where the ids hide a shape") {
  Runtime::run_on_threads(3, [](Runtime& runtime) {
    const auto chosen = [&](const std::string& name) {
      return Graph::read(runtime, name, {.partition = Partition::automatic}).partition();
    };
    CHECK(chosen("grid:30x30x30") == Partition::work);
    CHECK(chosen("rmat:13") == Partition::work);
    Edges uniform{side * side, {}, {}};
    for (Random random(2); uniform.size() < 4 * uniform.vertices;) {
      uniform.add(random.below(uniform.vertices), random.below(uniform.vertices));
    }
    CHECK(uniform.spread_over(runtime, Partition::automatic).partition() == Partition::work);
    const Graph lattice = shuffled_lattice(true).spread_over(runtime, Partition::automatic);
    CHECK(lattice.partition() == Partition::locality);
    CHECK(lattice.ghosts() < 2 * side);
    CHECK(std::ranges::is_sorted(lattice.owned_ids()));
  });
}

} // namespace
} // namespace tiga::test
