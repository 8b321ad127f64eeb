#pragma once

// What stands behind the public handles.

#include <mutex>

#include "api/launcher.hpp"
#include "base/budget.hpp"
#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "runtime/compilation.hpp"
#include "runtime/prepared_graph.hpp"
#include "runtime/trace.hpp"
#include "storage/store/store.hpp"
#include "tiga/executable.hpp"

namespace tiga::api {

struct RuntimeState {
  RuntimeState(std::unique_ptr<comm::Communicator> job, const RuntimeOptions& options);

  /// Runs the body of a public collective call: on this rank's threads, and so that an error which
  /// only this rank knows of reaches the others.
  template <class Body> decltype(auto) collective(Body body) {
    const ThreadScope scope(threads);
    const BudgetScope limits(budget.get());
    all_know_last_error = false;
    try {
      return body();
    } catch (...) {
      const Error error = current_error();
      if (!error.origin() && comm.size() > 1) {
        comm.abort(error);
      }
      if (comm.failed()) {
        comm.transport().abort(); // a GPU may be waiting for the rank that failed
      }
      all_know_last_error = true;
      throw Error(error);
    }
  }

  /// The same, as a span of the trace.
  template <class Body> decltype(auto) collective(std::string_view name, Body body) {
    struct Span {
      runtime::Trace& trace;
      std::string_view name;
      double began = now();
      ~Span() { trace.add(name, began, now()); }
    } const span{trace, name};
    return collective(body);
  }

  Device gpu() const {
    const std::optional<Device> served = comm.transport().gpu();
    return served ? *served : gpu_for(chosen_gpu, local_rank);
  }

  /// Makes the next messages fail unless all ranks passed such items.
  void insist_on(DType dtype, std::span<const std::int64_t> shape);

  std::unique_ptr<comm::Communicator> connected;
  comm::Communicator& comm;
  bool overlap;
  int threads = 1;
  std::optional<int> chosen_gpu;
  int local_rank;
  Progress progress;
  std::shared_ptr<Budget> budget; ///< Null without a limit.
  runtime::Trace trace;
  bool all_know_last_error = false;
};

struct ProgramState {
  /// Any thread may ask. It is made on first use, and then serves every graph. It is `in_parts`
  /// on several ranks or pages.
  std::shared_ptr<runtime::Compilation> compiled_for(const runtime::Executor& executor,
                                                     bool in_parts);

  ir::Program code;
  std::mutex mutex;
  std::map<std::pair<const runtime::Executor*, bool>, std::shared_ptr<runtime::Compilation>>
      compilations;
};

struct GraphState {
  std::shared_ptr<RuntimeState> runtime;
  runtime::PreparedGraph prepared;
  GraphOrigin origin;
  Partition partition = Partition::entities;
  std::vector<storage::StoredField> fields = {};          ///< A store's, with this rank's rows.
  std::shared_ptr<const storage::VertexNames> names = {}; ///< Null if the ids are numbers.
  std::optional<Buffer> paged_weights = {};
};

/// Collective.
Graph graph_of(const std::shared_ptr<RuntimeState>& runtime, partition::LocalGraph local,
               GraphOrigin origin);

/// Collective. Moves a graph that is in ranges to the owners that `partition` gives.
Graph placed_by(Partition partition, const std::shared_ptr<RuntimeState>& runtime,
                partition::LocalGraph local, GraphOrigin origin);

/// Collective. This rank's part of a store, which stays on disk.
Graph paged_graph(const std::shared_ptr<RuntimeState>& runtime, const storage::Store& store,
                  Partition partition);

/// Collective. The same, in memory and with its weights.
Graph loaded_graph(const std::shared_ptr<RuntimeState>& runtime, const storage::Store& store);

/// Collective. Graph::read for a store, or for anything else within a budget.
Graph read_through_store(const std::shared_ptr<RuntimeState>& runtime, const std::string& name,
                         const ReadOptions& options);

/// Throws an input error unless each rank owns a range of ids, which `what` needs.
void require_ranges(const Graph& graph, std::string_view what);

/// The graph that is all in `csr`, for a job of one rank. Its ids are its row numbers.
Graph whole_graph(Runtime& runtime, graph::Csr csr);

} // namespace tiga::api
