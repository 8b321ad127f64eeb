#pragma once

#include <mutex>

#include "passes/passes.hpp"
#include "runtime/executor.hpp"

namespace tiga::runtime {

struct KernelRequest {
  const ir::Op* op;
  std::int64_t rows;
  const graph::Layout* layout; ///< Null unless the operation is an apply over a graph in memory.
  graph::LayoutTraits traits;

  bool is_paged() const { return op->kind == ir::OpKind::apply && layout == nullptr; }
};

/// What an executor has made of a program. It knows no graph, so a new one only needs planning.
class Compilation {
public:
  /// It serves one rank with its graphs in memory, unless it is made to be `spread`.
  Compilation(const Executor& executor, const ir::Program& program, bool spread);

  const Executor& executor() const { return executor_; }
  const ir::Program& program() const { return program_; }

  /// For an apply of the program that has a frontier.
  const passes::Messages& messages_of(const ir::Op& apply) const { return messages_.at(&apply); }

  /// A hash of the program, by which ranks compare theirs.
  std::uint64_t signature() const { return signature_; }

  /// A routine for each request, compiled if it is new. Any thread may call this.
  std::vector<const Routine*> routines(const std::vector<KernelRequest>& requests);

private:
  const Executor& executor_;
  ir::Program program_;
  std::uint64_t signature_;
  std::map<const ir::Op*, passes::Messages> messages_;
  std::mutex mutex_;
  std::map<std::pair<const ir::Op*, graph::LayoutTraits>, std::unique_ptr<Routine>> routines_;
};

} // namespace tiga::runtime
