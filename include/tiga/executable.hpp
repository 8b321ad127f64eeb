#pragma once

#include "tiga/graph.hpp"
#include "tiga/program.hpp"
#include "tiga/statistics.hpp"

namespace tiga {

enum class Backend : std::uint8_t {
  llvm,      ///< Compiled for this processor.
  reference, ///< Interpreted, slowly and plainly, to check the other against.
};

/// A program that is planned and compiled for its graphs, and can run any number of times.
class Executable {
public:
  /// Collective. For a program with one relation.
  Executable(const Program& program, const Graph& graph, Backend backend = Backend::llvm);

  /// Collective. `graphs` has one for each relation of the program, by name.
  Executable(Runtime& runtime, const Program& program, const std::map<std::string, Graph>& graphs,
             Backend backend = Backend::llvm);

  ~Executable();
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;

  /// Collective. Takes and gives this rank's rows. Inputs are only read, and outputs are new.
  Tensors run(const Tensors& inputs = {});

  /// "cpu-llvm-jit" or "reference".
  std::string_view backend() const;

  /// This rank's tasks, one to a line, with the layout of each apply.
  std::string explain() const;

  const Statistics& statistics() const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace tiga
