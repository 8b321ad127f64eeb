#pragma once

// What stands behind the public handles.

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "runtime/prepared_graph.hpp"
#include "runtime/trace.hpp"
#include "tiga/read_options.hpp"
#include "tiga/runtime.hpp"

namespace tiga::api {

struct RuntimeState {
  RuntimeState(std::unique_ptr<comm::Transport> transport, const RuntimeOptions& options);

  /// Runs the body of a public collective call: on this rank's threads, and so that an error which
  /// only this rank knows of reaches the others.
  template <class Body> decltype(auto) collective(Body body) {
    const ThreadScope scope(threads);
    all_know_last_error = false;
    try {
      return body();
    } catch (...) {
      const Error error = current_error();
      if (!error.origin() && comm.size() > 1) {
        comm.abort(error);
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

  comm::Communicator comm;
  int threads = 1;
  Progress progress;
  runtime::Trace trace;
  bool all_know_last_error = false;
};

struct GraphState {
  std::shared_ptr<RuntimeState> runtime;
  runtime::PreparedGraph prepared;
  GraphOrigin origin;
};

} // namespace tiga::api
