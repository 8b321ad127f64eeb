#pragma once

#include "passes/passes.hpp"
#include "runtime/paging.hpp"
#include "runtime/prepared_graph.hpp"

namespace tiga::runtime {

/// Runs an apply that passes::find_frontiers has marked, in the time that its frontier takes: the
/// sources that the last step changed. Each step gives just what the whole apply would, unless
/// the apply `settles`: the worse sources can then wait, and count as changed while they do.
///
/// A small frontier pushes along its own edges. For a large one every row pulls. If a message
/// depends on its source alone, a row then stops once it has the frontier's best message.
class Frontier {
public:
  struct Place {
    comm::Communicator& comm;
    const ir::Program& program;
    const ir::Op& apply;
    const passes::Messages& messages;
    PreparedGraph& graph;
    Arrays arrays; ///< Between two steps, the loop swaps the first result with the old values.
    Statistics& statistics;
  };

  static std::unique_ptr<Frontier> make(const Place& place);
  virtual ~Frontier() = default;

  /// The next step is a loop's first, for which every source counts as changed.
  virtual void restart() = 0;

  /// Collective. `apply` is bound to the `rows` layout.
  virtual void step(Kernel& apply, const Routine& messages) = 0;
};

} // namespace tiga::runtime
