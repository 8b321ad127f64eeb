#pragma once

#include <deque>

#include "runtime/executor.hpp"
#include "runtime/prepared_graph.hpp"
#include "runtime/task_graph.hpp"
#include "tiga/progress.hpp"
#include "tiga/statistics.hpp"
#include "tiga/tensor.hpp"

namespace tiga::runtime {

/// What a plan runs in. All of it must outlive the plan.
struct Environment {
  comm::Communicator& comm;
  Trace& trace;
  const Progress& progress;
};

using Graphs = std::map<std::string, PreparedGraph*, std::less<>>;

/// A program as this rank's tasks, with every buffer and kernel that they need.
class Plan {
public:
  /// Collective. `graphs` has one for each relation of the program.
  Plan(const Environment& environment, const ir::Program& program, const Graphs& graphs,
       const Executor& executor);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Collective. It allocates the outputs and nothing else.
  Tensors run(const Tensors& inputs);

  const Statistics& statistics() const { return statistics_; }

  /// The tasks, one to a line, with the layout of each apply.
  const std::string& outline() const { return outline_; }

private:
  friend class Planner;

  /// An input or an output. Its buffer is the caller's, and is set only during a run.
  struct Port {
    std::string name;
    DType dtype;
    Shape shape;
    Buffer* buffer;
  };

  void bind(const Tensors& inputs);

  Environment environment_;
  ir::Program program_;
  Scheduler scheduler_;
  std::deque<Buffer> buffers_; // tasks hold pointers to these, and loops swap their contents
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  TaskGraph tasks_;
  Statistics statistics_;
  std::string outline_;
};

} // namespace tiga::runtime
