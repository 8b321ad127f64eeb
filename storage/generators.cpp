// Generated graphs. Edge number i depends on i alone, so every rank count gives the same graph.

#include <array>

#include "base/budget.hpp"
#include "base/hash.hpp"
#include "base/memory.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "storage/graph_source.hpp"

namespace tiga::storage {
namespace {

constexpr std::int64_t batch_edges = 1 << 20;
constexpr int largest_scale = 40;

/// A graph as a sequence of units, from which any rank can make any stretch.
struct Generator {
  std::int64_t vertices = 0;
  std::int64_t units = 0;
  std::int64_t units_per_batch = 0;
  std::function<graph::EdgeBatch(std::int64_t first, std::int64_t end)> make;
  std::string description;
};

/// The numbers in `text`, or none if it holds anything else.
std::vector<std::int64_t> numbers_in(std::string_view text, char separator) {
  std::vector<std::int64_t> numbers;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    const auto number = parse_number<std::int64_t>(text.substr(start, end - start));
    if (!number || *number < 0) {
      return {};
    }
    numbers.push_back(*number);
    start = end + 1;
  }
  return numbers;
}

graph::EdgeBatch allocate_batch(std::int64_t edges, std::int64_t vertices) {
  return {IndexArray(edges, vertices - 1), IndexArray(edges, vertices - 1), {}};
}

class Rmat {
public:
  Rmat(int scale, std::uint64_t seed)
      : scale_(scale), mask_((std::uint64_t{1} << scale) - 1), seed_(mix(seed)) {}

  /// Each level takes 16 random bits to choose a quadrant, with Graph500's odds.
  std::array<std::uint64_t, 2> edge(std::int64_t number) const {
    constexpr auto odds = [](double share) { return static_cast<std::uint64_t>(share * 65536); };
    constexpr std::uint64_t a = odds(0.57);
    constexpr std::uint64_t ab = odds(0.57 + 0.19);
    constexpr std::uint64_t abc = odds(0.57 + 0.19 + 0.19);
    std::uint64_t source = 0;
    std::uint64_t destination = 0;
    for (int level = 0; level < scale_; level += 4) {
      const std::uint64_t bits = mix(seed_, (number * largest_scale) + level);
      for (int shift = 0; shift < 64; shift += 16) {
        const std::uint64_t draw = (bits >> shift) & 0xffff;
        source = (2 * source) + (draw >= ab);
        destination = (2 * destination) + ((draw >= a) ^ (draw >= ab) ^ (draw >= abc));
      }
    }
    return {shuffled(source & mask_), shuffled(destination & mask_)};
  }

private:
  /// A permutation of the ids: each step is one to one on numbers of `scale_` bits.
  std::uint64_t shuffled(std::uint64_t id) const {
    for (const std::uint64_t odd : {0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb}) {
      id = ((id + seed_) * odd) & mask_;
      id ^= id >> ((scale_ + 1) / 2);
    }
    return id;
  }

  int scale_;
  std::uint64_t mask_;
  std::uint64_t seed_;
};

Generator rmat(const std::string& name) {
  const std::vector<std::int64_t> numbers = numbers_in(name.substr(5), ':');
  const std::int64_t factor = numbers.size() > 1 ? numbers[1] : 16;
  const std::int64_t seed = numbers.size() > 2 ? numbers[2] : 1;
  if (numbers.empty() || numbers.size() > 3 || numbers[0] < 1 || numbers[0] > largest_scale ||
      factor > 4096) {
    reject("{} should be rmat:SCALE[:EDGES_PER_VERTEX[:SEED]], with a scale from 1 to {} and at "
           "most 4096 edges a vertex",
           excerpt(name), largest_scale);
  }
  const std::int64_t vertices = std::int64_t{1} << numbers[0];
  const Rmat model(static_cast<int>(numbers[0]), seed);
  const auto make = [model, vertices](std::int64_t first, std::int64_t end) {
    graph::EdgeBatch batch = allocate_batch(end - first, vertices);
    parallel_ranges(end - first, light_grain, [&](std::int64_t begin, std::int64_t stop) {
      for (std::int64_t index = begin; index < stop; ++index) {
        const auto [source, destination] = model.edge(first + index);
        batch.sources.set(index, source);
        batch.destinations.set(index, destination);
      }
    });
    return batch;
  };
  return {vertices, vertices * factor, batch_edges, make,
          fmt::format("R-MAT of scale {}, {} edges a vertex, seed {}", numbers[0], factor, seed)};
}

/// Vertex (x, y, z) is number (x * NY + y) * NZ + z. It reads itself and its 26 neighbours.
class Grid {
public:
  explicit Grid(const std::vector<std::int64_t>& extents)
      : extents_{extents[0], extents[1], extents[2]} {}

  template <class Use> void for_each_source(std::int64_t vertex, Use use) const {
    const auto [nx, ny, nz] = extents_;
    const std::array at{vertex / nz / ny, vertex / nz % ny, vertex % nz};
    const auto low = [&](int axis) { return std::max<std::int64_t>(at.at(axis) - 1, 0); };
    const auto high = [&](int axis) { return std::min(at.at(axis) + 2, extents_.at(axis)); };
    for (std::int64_t x = low(0); x < high(0); ++x) {
      for (std::int64_t y = low(1); y < high(1); ++y) {
        for (std::int64_t z = low(2); z < high(2); ++z) {
          use((((x * ny) + y) * nz) + z);
        }
      }
    }
  }

private:
  std::array<std::int64_t, 3> extents_;
};

Generator grid(const std::string& name) {
  const std::vector<std::int64_t> extents = numbers_in(name.substr(5), 'x');
  const auto fits = [](std::int64_t extent) { return extent >= 1 && extent <= (1 << 20); };
  if (extents.size() != 3 || !std::ranges::all_of(extents, fits) ||
      extents[0] * extents[1] * extents[2] > (std::int64_t{1} << largest_scale)) {
    reject("{} should be grid:NXxNYxNZ, with extents from 1 to 2^20 and at most 2^{} vertices",
           excerpt(name), largest_scale);
  }
  const std::int64_t vertices = element_count(extents);
  const auto make = [model = Grid(extents), vertices](std::int64_t first, std::int64_t end) {
    const graph::EdgeBatch room = allocate_batch(27 * (end - first), vertices);
    std::int64_t edges = 0;
    for (std::int64_t vertex = first; vertex < end; ++vertex) {
      model.for_each_source(vertex, [&](std::int64_t source) {
        room.sources.set(edges, source);
        room.destinations.set(edges++, vertex);
      });
    }
    return graph::EdgeBatch{room.sources.slice(0, edges), room.destinations.slice(0, edges), {}};
  };
  return {vertices, vertices, batch_edges / 27, make,
          fmt::format("27-point grid of {} by {} by {}", extents[0], extents[1], extents[2])};
}

} // namespace

bool names_a_generator(std::string_view name) {
  return name.starts_with("rmat:") || name.starts_with("grid:");
}

LoadedGraph generate_graph(const GraphRequest& request, const std::string& name) {
  comm::Communicator& comm = request.comm;
  Generator generator;
  comm::agree(comm, [&] {
    generator = name.starts_with("rmat:") ? rmat(name) : grid(name);
    const std::int64_t edges_per_unit = batch_edges / generator.units_per_batch;
    generator.units_per_batch =
        std::min<std::int64_t>(generator.units_per_batch, window_bytes() / 8 / edges_per_unit);
    check_memory(request.spool != nullptr ? 0 : generator.units / comm.size() * edges_per_unit * 8,
                 fmt::format("its share of {}", name));
  });
  LoadedGraph loaded{{{}, partition::VertexSet::range(comm, 0, generator.vertices)},
                     {generator.description}};
  const std::int64_t step = std::clamp<std::int64_t>(divide_up(generator.units, comm.size()), 1,
                                                     generator.units_per_batch);
  for (std::int64_t round = 0; round < generator.units; round += step * comm.size()) {
    const std::int64_t first = std::min(round + (step * comm.rank()), generator.units);
    const std::int64_t end = std::min(first + step, generator.units);
    loaded.graph.edges.batches.push_back(request.kept(generator.make(first, end)));
    if (request.progress) {
      request.progress("generating", end, generator.units);
    }
  }
  return loaded;
}

} // namespace tiga::storage
