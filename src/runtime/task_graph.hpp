#pragma once

#include <functional>

#include "comm/communicator.hpp"
#include "runtime/trace.hpp"

namespace tiga::runtime {

enum class TaskKind : std::uint8_t {
  pack,
  exchange,
  unpack,
  interior,
  boundary,
  pages,    ///< All of an apply over a graph on disk.
  frontier, ///< All of an apply that visits only the edges of changed sources.
  components,
  map,
  require,
  all_reduce,
  loop,
  arrange, ///< Puts an edge field into a layout's order.
  copy,    ///< Copies or renumbers an input, an output or a loop's state.
};

std::string_view name_of(TaskKind kind);

/// A buffer that each run allocates anew, unless its caller brings it.
struct Transient {
  Buffer* buffer;
  std::size_t bytes;
  bool is_pageable = false; ///< Whether it can be on disk.
};

struct Task {
  TaskKind kind;
  std::function<void()> start;
  /// Completes the task. Without one, the task is complete when `start` returns.
  comm::Transfer* event = nullptr;
  /// Earlier tasks of the graph that must be complete first.
  std::vector<std::size_t> after = {};
  std::vector<Transient> allocates = {}; ///< Before it starts.
  std::vector<Buffer*> frees = {};       ///< When it is complete, if it has no event.
};

/// Tasks start in this order, which is the same on every rank, so collectives always meet. Tasks
/// overlap where an earlier one has an event that a later one does not wait for.
using TaskGraph = std::vector<Task>;

/// Runs task graphs on the calling thread. A loop task runs its body on the same scheduler.
/// On a GPU a task only queues its work, and the stream keeps the order.
class Scheduler {
public:
  Scheduler(comm::Communicator& comm, Trace& trace, Device device)
      : comm_(comm), trace_(trace), device_(device) {}

  void run(const TaskGraph& graph);

  /// Moves the messages in flight along. Kernels call this between blocks.
  void drive();

  /// The time spent so far in arrange tasks that stand outside loops.
  double arranging_seconds() const { return arranging_seconds_; }

  /// The time spent so far in interior tasks while messages were still in flight.
  double overlap_seconds() const { return overlap_seconds_; }

private:
  struct Flight {
    const Task* task;
    double began;
  };

  void await_gpu_to_time(const Task& task);

  comm::Communicator& comm_;
  Trace& trace_;
  Device device_;
  std::vector<Flight> flights_;
  int depth_ = 0;
  double arranging_seconds_ = 0;
  double overlap_seconds_ = 0;
  double last_landing_ = 0;
  double next_interrupt_ = 0;
};

} // namespace tiga::runtime
