#pragma once

#include "tiga/checkpoints.hpp"
#include "tiga/description.hpp"
#include "tiga/graph.hpp"
#include "tiga/program.hpp"
#include "tiga/statistics.hpp"

namespace tiga {

enum class Backend : std::uint8_t {
  llvm,      ///< Compiled for this processor.
  reference, ///< Interpreted, slowly and plainly, to check the others against.
  cuda,      ///< Compiled for an NVIDIA GPU.
};

/// For graphs on disk. A page is as large as the memory budget allows, or as is of any use.
struct PageOptions {
  std::optional<std::int64_t> rows = {}; ///< A further limit on its destinations.
  int ahead = 2;                         ///< How many are being read while one is computed.
};

struct ExecutableOptions {
  /// This rank's number of rows in each space that belongs to no relation.
  std::map<std::string, std::int64_t> extents = {};
  /// Inputs that are the same in every run, and that nobody changes. Runs are not given them.
  Tensors fixed = {};
  /// Whether it will run often enough to earn back the layouts that loops get.
  bool repeated = false;
  /// The GPU for Backend::cuda, in place of the runtime's.
  std::optional<int> gpu = {};
  PageOptions pages = {};
  std::optional<CheckpointOptions> checkpoints = {};
  /// How much of the processor's cache a loop can count on, in place of its threads' share.
  std::optional<std::int64_t> cache_bytes = {};
};

/// A program that is planned and compiled for its graphs, and can run any number of times.
class Executable {
public:
  /// Collective. For a program with one relation.
  Executable(const Program& program, const Graph& graph, Backend backend = Backend::llvm);

  /// Collective. `graphs` has one for each relation of the program, by name.
  Executable(Runtime& runtime, const Program& program, const std::map<std::string, Graph>& graphs,
             Backend backend = Backend::llvm, const ExecutableOptions& options = {});

  ~Executable();
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;

  /// Collective. Takes and gives this rank's rows. Inputs are only read, and outputs are new. An
  /// input that no output depends on can be left out.
  ///
  /// Outputs are on device(), to which inputs from elsewhere are copied. A GPU may still be working
  /// on them when this returns; see StreamScope and Tensor::to. With a paged graph, inputs can be
  /// on disk, and so are the outputs that do not fit the budget.
  Tensors run(const Tensors& inputs = {});

  /// The same by position: all of the program's inputs but its relations, and then its outputs.
  /// With `outputs`, which overlap no input, it fills those and allocates none.
  std::vector<Tensor> run_in_order(std::span<const std::optional<Tensor>> inputs,
                                   std::span<const Tensor> outputs = {});

  /// "cpu-llvm-jit", "cuda-nvrtc" or "reference".
  std::string_view backend() const;
  Device device() const;

  /// This rank's tasks, one to a line, with the layout of each apply.
  std::string explain() const;

  const Description& description() const;
  const Statistics& statistics() const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace tiga
