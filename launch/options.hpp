#pragma once

#include <optional>
#include <span>

#include "tiga/executable.hpp"
#include "tiga/read_options.hpp"
#include "tiga/runtime.hpp"

namespace tiga::launch {

enum class Command : std::uint8_t {
  // These run a program.
  pagerank,
  propagate,
  bfs,
  sssp,
  wcc,
  cg,
  run,
  // These do not.
  info,
  partition,
  convert,
  check,
  message
};

/// A command line whose values have been checked.
struct Options {
  Command command = Command::message;
  std::string name;    ///< The command as it was typed.
  std::string message; ///< The help or the version, which is all that such a command prints.

  std::string job;
  std::string graph;
  ReadOptions reading;
  RuntimeOptions runtime;
  Backend backend = Backend::llvm;
  DType dtype = DType::float64;
  bool deterministic = false;
  std::string output;
  std::string report;
  std::string trace;

  double damping = 0.85;
  std::optional<std::int64_t> iterations;
  double tolerance = 0;
  std::int64_t max_iterations = 0;

  std::int64_t steps = 1;
  std::optional<std::int64_t> features;
  std::map<std::string, std::string> inputs; ///< Files, by the names of their fields.

  std::map<std::string, std::string> parameters;
  std::string source;
  bool jacobi = true;
  CheckpointOptions checkpoints; ///< Its path is empty if there are none.

  int parts = 0;
  Partition partition = Partition::automatic;

  /// All that the ranks of a job must have in common.
  std::string agreement;

  bool computes() const { return command <= Command::run; }
};

/// Throws an input error for wrong usage.
Options parse_options(std::span<const char* const> arguments);

} // namespace tiga::launch
