#pragma once

#include <memory>

#include "graph/wavefront.hpp"
#include "ir/ir.hpp"
#include "tiga/description.hpp"

namespace tiga::runtime {

/// An apply runs in two phases, before and after its ghosts arrive. Other operations have one.
enum class Phase : std::uint8_t { interior, boundary, whole };

/// The arrays of one launch.
struct KernelArguments {
  struct Input {
    const std::byte* data = nullptr;
    const std::byte* ghosts = nullptr; ///< For a field read at sources: those of the phase.
  };

  std::vector<Input> inputs;       ///< In the order of ir::reads_of.
  std::vector<std::byte*> results; ///< Complete after the last phase.
};

/// One operation, ready to run over this rank's rows. A launch allocates nothing.
class Kernel {
public:
  virtual ~Kernel() = default;

  /// Calls `between_blocks` on the calling thread now and then, to keep messages moving.
  virtual void launch(Phase phase, const KernelArguments& arguments,
                      FunctionRef<void()> between_blocks) = 0;

  /// Only if the executor `takes_turns`. Runs some visits of an apply that folds no result, with
  /// the first arguments in even steps and the second in odd ones.
  virtual void take_turns(std::span<const graph::Turn> /*turns*/,
                          const std::array<KernelArguments, 2>& /*arguments*/,
                          FunctionRef<void()> /*between_blocks*/) {}
};

/// The code of one operation. It serves any number of rows and any layout with its traits.
class Routine {
public:
  virtual ~Routine() = default;

  /// `layout` is null unless the operation is an apply. It and the routine outlive the kernel.
  virtual std::unique_ptr<Kernel> bind(std::int64_t rows, const graph::Layout* layout) const = 0;

  /// Empty if it has none of that kind.
  virtual std::string code(CodeKind kind) const = 0;
};

/// Runs the operations that compute. Loops, collectives and halos are the runtime's.
class Executor {
public:
  virtual ~Executor() = default;

  virtual std::string_view name() const = 0;

  /// Where its kernels find their arrays. A GPU's only queue their work, on this thread's stream.
  virtual Device device() const { return {}; }

  virtual bool takes_turns() const { return false; }

  /// Runs the passes that this executor wants.
  virtual ir::Program transform(ir::Program program) const = 0;

  /// `repeated` says that the apply will run many times.
  virtual graph::LayoutKind choose_layout(const ir::Program& program, const ir::Op& apply,
                                          bool repeated) const = 0;

  /// Whether it can run an apply over the layout of `tiles`.
  virtual bool can_tile(const ir::Program&, const ir::Op& /*apply*/) const { return false; }

  /// The program must outlive the routine. Only an apply heeds `traits`.
  virtual std::unique_ptr<Routine> compile(const ir::Program& program, const ir::Op& op,
                                           const graph::LayoutTraits& traits) const = 0;
};

} // namespace tiga::runtime
