#pragma once

#include <memory>

#include "graph/layout.hpp"
#include "ir/ir.hpp"

namespace tiga::runtime {

/// An apply runs in two phases, before and after its ghosts arrive. Other operations have one.
enum class Phase : std::uint8_t { interior, boundary, whole };

/// The arrays of one launch. Edge fields and edge results are in the layout's slot order.
struct KernelArguments {
  struct Input {
    const std::byte* data = nullptr;
    const std::byte* ghosts = nullptr; ///< For a field read at sources, in the boundary phase.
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
};

struct KernelRequest {
  const ir::Op* op;
  std::int64_t rows;
  const graph::Layout* layout; ///< Null unless the operation is an apply.
};

/// Runs the operations that compute. Loops, collectives and halos are the runtime's.
class Executor {
public:
  virtual ~Executor() = default;

  virtual std::string_view name() const = 0;

  /// Runs the passes that this executor wants.
  virtual ir::Program transform(ir::Program program) const = 0;

  /// `repeated` says that the apply stands in a loop.
  virtual graph::LayoutKind choose_layout(const ir::Program& program, const ir::Op& apply,
                                          bool repeated) const = 0;

  /// The program and the layouts must outlive the kernels.
  virtual std::vector<std::unique_ptr<Kernel>>
  compile(const ir::Program& program, const std::vector<KernelRequest>& requests) const = 0;
};

} // namespace tiga::runtime
