#include "tests/support/support.hpp"

#include <cstdlib>
#include <cstring>
#include <fstream>

#include "api/state.hpp"
#include "base/disk.hpp"
#include "base/hash.hpp"
#include "base/host.hpp"
#include "ir/ir.hpp"
#include "storage/store/store.hpp"

namespace tiga::test {
namespace {

Tensor rows_of(const Tensor& whole, std::int64_t first, std::int64_t count) {
  Shape shape = whole.shape();
  shape[0] = 1;
  const std::size_t row_bytes = element_count(shape) * size_of(whole.dtype());
  shape[0] = count;
  return {whole.dtype(), shape, whole.buffer().slice(first * row_bytes, count * row_bytes)};
}

Tensor joined(const std::vector<Tensors>& by_rank, const std::string& name) {
  Shape shape = by_rank[0].at(name).shape();
  shape[0] = 0;
  std::string bytes;
  for (const Tensors& outputs : by_rank) {
    const Buffer& part = outputs.at(name).buffer();
    shape[0] += outputs.at(name).shape()[0];
    bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
  }
  return {by_rank[0].at(name).dtype(), shape, Buffer::copy_of(bytes.data(), bytes.size())};
}

Tensors share_of(const ir::Program& code, const Edges& edges, const Graph& graph, Tensors inputs) {
  const auto ids = graph.owned_ids();
  const std::int64_t first_id = graph.is_paged() ? 1 : 0;
  const std::int64_t first = ids.empty() ? 0 : static_cast<std::int64_t>(ids.front()) - first_id;
  const std::int64_t first_edge =
      std::ranges::lower_bound(edges.destinations, first) - edges.destinations.begin();
  for (std::size_t input = 0; input < code.input_names.size(); ++input) {
    const auto* type = std::get_if<ir::TensorType>(&code.types[code.body.arguments[input]]);
    if (type != nullptr && type->has_rows()) {
      Tensor& tensor = inputs.at(code.input_names[input]);
      tensor = type->space.ends_with("edges") ? rows_of(tensor, first_edge, graph.owned_edges())
                                              : rows_of(tensor, first, std::ssize(ids));
    }
  }
  return inputs;
}

std::string store_of(const Edges& edges, const Scratch& scratch) {
  std::string matrix =
      fmt::format("%%MatrixMarket matrix coordinate pattern general\n{0} {0} {1}\n", edges.vertices,
                  edges.size());
  for (std::int64_t edge = 0; edge < edges.size(); ++edge) {
    matrix += fmt::format("{} {}\n", edges.sources[edge] + 1, edges.destinations[edge] + 1);
  }
  Runtime alone({.transport = "local"});
  const std::string path = scratch.folder() / "graph.gfg";
  convert(alone, scratch.write("graph.mtx", matrix), path, {.matrix_as = MatrixAs::graph});
  return path;
}

/// Moves the fields to disk, and returns a charge that leaves little of the budget.
std::shared_ptr<void> crowd_out(Budget& budget, Tensors& inputs) {
  for (auto& [name, tensor] : inputs) {
    if (!tensor.shape().empty()) {
      const Buffer file = scratch_buffer(tensor.buffer().size());
      write_bytes(file, {tensor.buffer().data(), file.size()});
      tensor = {tensor.dtype(), tensor.shape(), file};
    }
  }
  return budget.charge(Tier::ram, budget.limits()[0] - budget.live()[0] - (2 << 20));
}

} // namespace

std::int64_t Random::below(std::int64_t count) {
  return static_cast<std::int64_t>(mix(mix(seed_), draws_++) % count);
}

void Edges::add(std::int64_t source, std::int64_t destination) {
  sources.push_back(source);
  destinations.push_back(destination);
}

Graph Edges::spread_over(Runtime& runtime, Partition partition) const {
  const std::int64_t first = size() * runtime.rank() / runtime.size();
  const std::int64_t count = (size() * (runtime.rank() + 1) / runtime.size()) - first;
  return Graph::from_edges(runtime, vertices, std::span(sources).subspan(first, count),
                           std::span(destinations).subspan(first, count), {}, partition);
}

Edges base_case() {
  return {3, {0, 2, 1, 0, 1}, {0, 0, 1, 2, 2}};
}

Edges random_graph(Random& random) {
  Edges edges{random.pick<std::int64_t>({1, 2, 9, 40, 75}), {}, {}};
  const std::int64_t style = random.below(8);
  const std::int64_t hub = random.below(edges.vertices);
  for (std::int64_t row = 0; style > 0 && row < edges.vertices; ++row) {
    const bool stencil = style < 4 && !random.one_in(25);
    const std::int64_t usual = random.one_in(4) ? 0 : random.below(5);
    const std::int64_t degree = stencil ? 3 : usual;
    for (std::int64_t edge = 0; edge < (row == hub && style % 2 == 1 ? 300 : degree); ++edge) {
      edges.add(stencil ? (row + (2 * edge)) % edges.vertices : random.below(edges.vertices), row);
    }
  }
  return edges;
}

Edges skewed_graph(Random& random) {
  Edges edges{450'000, {}, {}};
  for (std::int64_t row = 0; row < edges.vertices; ++row) {
    const std::int64_t usual = random.one_in(3) ? random.below(6) : 0;
    for (std::int64_t edge = row % 100'000 == 7 ? 5000 : usual; edge > 0; --edge) {
      const std::int64_t popular = random.below(1 + random.below(300)) * 1499;
      edges.add(random.one_in(2) ? popular : random.below(edges.vertices), row);
    }
  }
  return edges;
}

Edges banded_graph(Random& random) {
  Edges edges{150'000, {}, {}};
  for (std::int64_t row = 0; row < edges.vertices; ++row) {
    const bool regular = row / 100 % 2 == 0;
    for (std::int64_t edge = regular ? 2 : random.below(4); edge > 0; --edge) {
      const std::int64_t reach = random.one_in(10) ? edges.vertices : 20'000;
      const std::int64_t offset = regular ? 1000 * edge : random.below(reach) - (reach / 2);
      edges.add((row + offset + edges.vertices) % edges.vertices, row);
    }
  }
  return edges;
}

Backend tested_backend() {
  return variable("TIGA_TEST_DEVICE") == "cuda" ? Backend::cuda : Backend::llvm;
}

Outcome run(const Program& program, const Edges& edges, const Tensors& inputs,
            const Placement& placement) {
  const ir::Program& code = program.code();
  std::vector<Tensors> by_rank(placement.ranks);
  Outcome outcome;
  const Scratch scratch;
  const std::string store = placement.page_rows ? store_of(edges, scratch) : "";
  const auto body = [&](Runtime& runtime) {
    const Graph graph = store.empty()
                            ? edges.spread_over(runtime, placement.partition)
                            : runtime.state()->collective([&] {
                                return api::paged_graph(runtime.state(), storage::open_store(store),
                                                        placement.partition);
                              });
    Tensors own = share_of(code, edges, graph, inputs);
    auto charge = placement.fields_on_disk ? crowd_out(*runtime.state()->budget, own) : nullptr;
    Executable executable(runtime, program, {{"graph", graph}}, placement.backend,
                          {.pages = {placement.page_rows}, .cache_bytes = placement.cache_bytes});
    const Tensors outputs = executable.run(own);
    charge.reset();
    for (const auto& [name, output] : outputs) {
      by_rank[runtime.rank()][name] = output.to({});
    }
    if (runtime.rank() == 0) {
      outcome.tasks = executable.explain();
    }
  };
  Runtime::run_on_threads(
      placement.ranks, body,
      {.threads = placement.threads,
       .memory = placement.fields_on_disk ? std::optional(16 << 20) : std::nullopt,
       .overlap = placement.overlap,
       .shared_memory = placement.shared_memory});
  for (std::size_t output = 0; output < code.output_names.size(); ++output) {
    const std::string& name = code.output_names[output];
    const bool has_rows = code.tensor(code.body.yielded[output]).has_rows();
    outcome.outputs[name] = has_rows ? joined(by_rank, name) : by_rank.back().at(name);
  }
  return outcome;
}

std::vector<double> numbers_of(const Tensor& tensor) {
  return with_type(tensor.dtype(), [&]<class T> {
    const std::span<T> values = tensor.values<T>();
    return std::vector<double>(values.begin(), values.end());
  });
}

bool same_bits(const Tensor& one, const Tensor& other) {
  return one.shape() == other.shape() && one.dtype() == other.dtype() &&
         std::memcmp(one.buffer().data(), other.buffer().data(), one.buffer().size()) == 0;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "tiga-test-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  folder_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::write(const std::string& name, std::string_view content) const {
  std::ofstream(folder_ / name, std::ios::binary) << content;
  return folder_ / name;
}

void check_contains(const std::string& text, const std::string& part) {
  CHECK_MESSAGE(text.find(part) != std::string::npos, "'", text, "' lacks '", part, "'");
}

} // namespace tiga::test
