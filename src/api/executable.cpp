#include "tiga/executable.hpp"

#include "api/checkpointer.hpp"
#include "api/state.hpp"
#include "base/module.hpp"
#include "executors/cuda/cuda_executor.hpp"
#include "executors/llvm/llvm_executor.hpp"
#include "executors/reference/reference_executor.hpp"
#include "runtime/plan.hpp"

namespace tiga {
namespace {

const runtime::Executor& executor_for(Backend backend, const api::RuntimeState& runtime,
                                      std::optional<int> gpu) {
  if (backend != Backend::cuda) {
    return backend == Backend::llvm ? executors::llvm_executor() : executors::reference_executor();
  }
  static const auto on_gpu = reinterpret_cast<decltype(&tiga_cuda_executor)>(
      module_symbol("cuda", "tiga_cuda_executor", "CUDA"));
  return *on_gpu(gpu ? *gpu : runtime.gpu().ordinal);
}

} // namespace

struct Executable::State {
  State(std::shared_ptr<api::RuntimeState> owner, const Program& program,
        std::map<std::string, Graph> given, Backend backend, const ExecutableOptions& options)
      : runtime(std::move(owner)), graphs(std::move(given)) {
    runtime->collective([&] {
      runtime::Graphs prepared;
      bool pages = false;
      for (const auto& [name, graph] : graphs) {
        if (graph.state()->runtime != runtime) {
          reject("the graph {} belongs to another runtime", excerpt(name));
        }
        prepared[name] = &graph.state()->prepared;
        pages = pages || graph.is_paged();
      }
      if (options.pages.rows.value_or(1) < 1 || options.pages.ahead < 0 ||
          options.pages.ahead > 64) {
        reject("a page needs a row at least, and from 0 to 64 can be read ahead");
      }
      if (runtime->progress) {
        runtime->progress("preparing", 0, 0);
      }
      if (options.checkpoints) {
        checkpointer = std::make_unique<api::Checkpointer>(*options.checkpoints, program, graphs);
        fixed = options.fixed;
      }
      plan = std::make_unique<runtime::Plan>(
          runtime::Environment{runtime->comm, runtime->trace, runtime->progress, runtime->overlap,
                               checkpointer.get()},
          program.state()->compiled_for(executor_for(backend, *runtime, options.gpu),
                                        runtime->comm.size() > 1 || pages),
          prepared, options);
    });
  }

  std::shared_ptr<api::RuntimeState> runtime;
  std::map<std::string, Graph> graphs;
  std::unique_ptr<api::Checkpointer> checkpointer;
  Tensors fixed; ///< For the checkpointer.
  std::unique_ptr<runtime::Plan> plan;
};

namespace {

std::string first_relation(const ir::Program& program) {
  for (std::size_t input = 0; input < program.input_names.size(); ++input) {
    if (std::holds_alternative<ir::RelationType>(program.types[program.body.arguments[input]])) {
      return program.input_names[input];
    }
  }
  reject("the program has no relation to take the graph");
}

} // namespace

Executable::Executable(const Program& program, const Graph& graph, Backend backend)
    : state_(std::make_unique<State>(graph.state()->runtime, program,
                                     std::map{std::pair(first_relation(program.code()), graph)},
                                     backend, ExecutableOptions())) {}

Executable::Executable(Runtime& runtime, const Program& program,
                       const std::map<std::string, Graph>& graphs, Backend backend,
                       const ExecutableOptions& options)
    : state_(std::make_unique<State>(runtime.state(), program, graphs, backend, options)) {}

Executable::~Executable() = default;
Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;

Tensors Executable::run(const Tensors& inputs) {
  return state_->runtime->collective([&] {
    if (state_->checkpointer) {
      Tensors all = inputs;
      all.insert(state_->fixed.begin(), state_->fixed.end());
      state_->checkpointer->begin(all);
    }
    return state_->plan->run(inputs);
  });
}

std::vector<Tensor> Executable::run_in_order(std::span<const std::optional<Tensor>> inputs,
                                             std::span<const Tensor> outputs) {
  if (state_->checkpointer) {
    reject("a run with checkpoints takes its inputs by name");
  }
  return state_->runtime->collective([&] { return state_->plan->run(inputs, outputs); });
}

std::string_view Executable::backend() const {
  return state_->plan->executor().name();
}

Device Executable::device() const {
  return state_->plan->executor().device();
}

std::string Executable::explain() const {
  return description().tasks;
}

const Description& Executable::description() const {
  return state_->plan->description();
}

const Statistics& Executable::statistics() const {
  return state_->plan->statistics();
}

} // namespace tiga
