#include "partition/metis/metis_module.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include <metis.h>

#include "base/fail.hpp"
#include "base/module.hpp"

void tiga_metis_parts(const tiga::partition::WeightedGraph& graph, int parts, int tries,
                      std::int32_t* owners) {
  // METIS can be built with either width of index.
  const auto copy = [](const std::vector<std::int32_t>& numbers) {
    return std::vector<idx_t>(numbers.begin(), numbers.end());
  };
  std::vector<idx_t> starts = copy(graph.starts);
  std::vector<idx_t> neighbours = copy(graph.neighbours);
  std::vector<idx_t> edge_weights = copy(graph.edge_weights);
  std::vector<idx_t> vertex_weights = copy(graph.vertex_weights);
  std::vector<idx_t> found(vertex_weights.size());
  auto vertices = static_cast<idx_t>(found.size());
  idx_t constraints = 1;
  idx_t wanted = parts;
  idx_t cut = 0;
  std::array<idx_t, METIS_NOPTIONS> options{};
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_NCUTS] = tries;

  // It seeds and draws from the C library's generator, and sets signal handlers.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const tiga::KeptSignals kept;
  alignas(std::int32_t) std::array<char, 128> generator{};
  char* programs_generator = initstate(1, generator.data(), generator.size());
  const int status = METIS_PartGraphKway(
      &vertices, &constraints, starts.data(), neighbours.data(), vertex_weights.data(), nullptr,
      edge_weights.data(), &wanted, nullptr, nullptr, options.data(), &cut, found.data());
  setstate(programs_generator);
  if (status != METIS_OK) {
    tiga::fail("METIS failed{}", status == METIS_ERROR_MEMORY ? ": out of memory" : "");
  }
  std::ranges::copy(found, owners);
}
