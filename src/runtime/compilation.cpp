#include "runtime/compilation.hpp"

#include "base/hash.hpp"
#include "base/parallel.hpp"
#include "ir/text.hpp"
#include "passes/passes.hpp"

namespace tiga::runtime {

Compilation::Compilation(const Executor& executor, const ir::Program& program, bool spread)
    : executor_(executor), program_(spread ? passes::split_transposed(executor.transform(program))
                                           : executor.transform(program)),
      signature_(hash_of(ir::print(program_, ir::Locations::hidden))) {
  ir::walk(program_.body, [&](const ir::Op& op) {
    if (op.has_frontier) {
      messages_.emplace(&op, passes::messages_of(program_, op));
    }
  });
}

std::vector<const Routine*> Compilation::routines(const std::vector<KernelRequest>& requests) {
  const std::scoped_lock lock(mutex_);
  std::vector<decltype(routines_)::iterator> missing;
  for (const KernelRequest& request : requests) {
    if (const auto entry = routines_.try_emplace({request.op, request.traits}).first;
        !entry->second) {
      missing.push_back(entry);
    }
  }
  parallel_for(std::ssize(missing), [&](std::int64_t index, int) {
    auto& [key, routine] = *missing[index];
    routine = executor_.compile(program_, *key.first, key.second);
  });
  std::vector<const Routine*> found;
  found.reserve(requests.size());
  for (const KernelRequest& request : requests) {
    found.push_back(routines_[{request.op, request.traits}].get());
  }
  return found;
}

} // namespace tiga::runtime
