#include <set>

#include "api/state.hpp"
#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

TEST_CASE("an even split gives the first ranks what is left over") {
  const auto ownership = partition::Ownership::even(10, 3);
  CHECK(std::vector{ownership.count(0), ownership.count(1), ownership.count(2)} ==
        std::vector<std::int64_t>{4, 3, 3});
  CHECK(ownership.owner(3) == 0);
  CHECK(ownership.owner(4) == 1);
  CHECK(partition::Ownership({0, 0, 2, 2, 3}).owner(2) == 3);
}

TEST_CASE("each partition balances what it says") {
  Edges edges{20'000, {}, {}};
  for (std::int64_t row = 0; row < edges.vertices; ++row) {
    for (std::int64_t edge = row < 2000 ? 400 : 1; edge > 0; --edge) {
      edges.add((row * edge) % edges.vertices, row);
    }
  }
  Runtime::run_on_threads(4, [&](Runtime& runtime) {
    CHECK(edges.spread_over(runtime, Partition::entities).owned_ids().size() == 5000);
    const std::int64_t owned = edges.spread_over(runtime, Partition::edges).owned_edges();
    CHECK(std::abs((4 * owned) - edges.size()) < edges.size() / 50);
  });
}

TEST_CASE("a halo map brings exactly the foreign sources, and runs in reverse") {
  for (int seed = 0; seed < 12; ++seed) {
    Random random(seed);
    const Edges edges = random_graph(random);
    Runtime::run_on_threads(random.pick<int>({2, 3, 5, 8}), [&](Runtime& runtime) {
      const Graph graph = edges.spread_over(runtime);
      const std::span<const std::uint64_t> owned = graph.owned_ids();
      std::set<std::uint64_t> foreign;
      std::vector<std::int64_t> out_degrees(owned.size());
      for (std::int64_t edge = 0; edge < edges.size(); ++edge) {
        const auto source = static_cast<std::uint64_t>(edges.sources[edge]);
        if (std::ranges::binary_search(owned, source)) {
          ++out_degrees[source - owned[0]];
        } else if (std::ranges::binary_search(owned, std::uint64_t(edges.destinations[edge]))) {
          foreign.insert(source);
        }
      }
      runtime::PreparedGraph& prepared = graph.state()->prepared;
      const Array<std::uint64_t> all = prepared.local().halo.with_ghosts(
          runtime.state()->comm, Array<std::uint64_t>::copy_of(owned));
      CHECK(std::ranges::equal(std::span(all).subspan(owned.size()), foreign));
      CHECK(std::ranges::equal(Array<std::int64_t>(prepared.out_degrees()), out_degrees));
    });
  }
}

TEST_CASE("an id past the last vertex is an error on every rank that names the edge") {
  Runtime::run_on_threads(3, [](Runtime& runtime) {
    const Edges edges{5, {0, 1, 5}, {1, 2, 3}};
    CHECK(error_of([&] { edges.spread_over(runtime); }) ==
          "edge 0 of rank 2 has the source 5, but ids must be from 0 to 4");
    CHECK(Edges{5, {0}, {1}}.spread_over(runtime).vertices() == 5);
  });
}

} // namespace
} // namespace tiga::test
