#pragma once

#include <deque>

#include "runtime/compilation.hpp"
#include "runtime/prepared_graph.hpp"
#include "runtime/task_graph.hpp"
#include "tiga/executable.hpp"

namespace tiga::runtime {

class LoopKeeper;

/// What a plan runs in. All of it must outlive the plan.
struct Environment {
  comm::Communicator& comm;
  Trace& trace;
  const Progress& progress;
  bool overlap; ///< Whether kernels run while messages travel.
  LoopKeeper* keeper = nullptr;
};

using Graphs = std::map<std::string, PreparedGraph*, std::less<>>;

/// A program as this rank's tasks, with the buffers and kernels that they need.
class Plan {
public:
  /// Collective. `graphs` has one for each relation of the program.
  Plan(const Environment& environment, std::shared_ptr<Compilation> compilation,
       const Graphs& graphs, const ExecutableOptions& options);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Collective. A program that loops has its buffers already, and allocates only the outputs. Any
  /// other has each only while it needs it, so that an idle plan takes next to no memory.
  /// See Executable::run_in_order for the rest.
  std::vector<Tensor> run(std::span<const std::optional<Tensor>> inputs,
                          std::span<const Tensor> given_outputs = {});
  Tensors run(const Tensors& inputs);

  const Executor& executor() const { return compilation_->executor(); }
  const Statistics& statistics() const { return statistics_; }
  const Description& description() const { return description_; }

private:
  friend class Planner;

  /// An input or an output. Its buffer is the caller's, and is set only during a run.
  struct Port {
    std::string name;
    DType dtype;
    Shape shape;
    Buffer* buffer;
    bool needed = true;
    std::size_t alignment = 1; ///< What a GPU's kernels assume of its address.
    bool is_pageable = false;  ///< Whether its users can take it from disk.
  };

  void check(std::string_view role, const Port& port, const Tensor& given) const;
  void bind(const Port& port, const std::optional<Tensor>& given) const;
  void describe(const KernelRequest& request, const Routine& routine);
  void release();

  Environment environment_;
  std::shared_ptr<Compilation> compilation_;
  Scheduler scheduler_;
  std::deque<Buffer> buffers_; // tasks hold pointers to these, and loops swap their contents
  std::vector<const Routine*> routines_;
  std::vector<std::unique_ptr<Kernel>> kernels_; // null for one that is bound for each page
  std::vector<Buffer*> transients_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  TaskGraph tasks_;
  Statistics statistics_;
  Description description_;
};

} // namespace tiga::runtime
