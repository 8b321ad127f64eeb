#pragma once

#include <filesystem>

#include <doctest/doctest.h>

#include "tiga/tiga.hpp"

namespace tiga::test {

/// Seeded, and the same with every standard library.
class Random {
public:
  explicit Random(std::uint64_t seed) : seed_(seed) {}

  /// From 0 to `count - 1`.
  std::int64_t below(std::int64_t count);
  bool one_in(std::int64_t count) { return below(count) == 0; }

  template <class T> T pick(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }

private:
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

/// A whole graph. Its edges are sorted by destination, so an edge field is the ranks' in a row.
struct Edges {
  std::int64_t vertices = 0;
  std::vector<std::int64_t> sources;
  std::vector<std::int64_t> destinations;

  void add(std::int64_t source, std::int64_t destination);
  std::int64_t size() const { return std::ssize(sources); }

  /// Collective. Each rank contributes a stretch of the edges.
  Graph spread_over(Runtime& runtime, Partition partition = Partition::work) const;
};

/// Three nodes and five edges. With x = [1, 2, 3] and weights 2 to 6, the sums are [11, 8, 17].
Edges base_case();

/// A small graph with any of: no edges, empty rows, hubs, repeated edges, and shifted rows.
Edges random_graph(Random& random);

/// Several tiles of sources, a few of which have most edges. Loops renumber it.
Edges skewed_graph(Random& random);

/// Several tiles of sources, most of them near their rows.
Edges banded_graph(Random& random);

/// The backend that the tests are about: CUDA if TIGA_TEST_DEVICE is "cuda", and otherwise LLVM.
Backend tested_backend();

struct Placement {
  int ranks = 1;
  int threads = 1;
  Backend backend = tested_backend();
  Partition partition = Partition::work; ///< One of ranges.
  bool shared_memory = false;
  bool overlap = true;
  /// With it the graph is paged, and with `fields_on_disk` no field with rows is in memory.
  std::optional<std::int64_t> page_rows = {};
  bool fields_on_disk = false;
  std::optional<std::int64_t> cache_bytes = {};
};

struct Outcome {
  Tensors outputs;
  std::string tasks; ///< Rank 0's.
};

/// Runs a program of one relation, with inputs and outputs that have the rows of all ranks.
Outcome run(const Program& program, const Edges& edges, const Tensors& inputs,
            const Placement& placement = {});

std::vector<double> numbers_of(const Tensor& tensor);
bool same_bits(const Tensor& one, const Tensor& other);

/// The message of the Error that `action` throws, or a note that it threw none.
std::string error_of(const std::function<void()>& action);

/// A new folder that is removed with all that is in it.
class Scratch {
public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::filesystem::path& folder() const { return folder_; }
  std::string write(const std::string& name, std::string_view content) const;

private:
  std::filesystem::path folder_;
};

void check_contains(const std::string& text, const std::string& part);

} // namespace tiga::test
