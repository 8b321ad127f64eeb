#pragma once

#include "base/array.hpp"
#include "passes/passes.hpp"
#include "runtime/executor.hpp"

namespace tiga::runtime {

/// Computes the messages of any few edges: it gathers what they read, and runs the edge function as
/// a map over that. It serves one thread.
class MessageBatch {
public:
  static constexpr std::int64_t capacity = 512;

  /// Where the array for each of an apply's reads is. One of the sources has the ghosts at its end.
  using Arrays = std::map<ir::Read, const std::byte*>;

  MessageBatch(const ir::Program& program, const passes::Messages& messages,
               const Routine& routine);

  /// The messages of the first `count` entries of the three lists. Those that no field is read
  /// through need not be filled in.
  const std::byte* compute(const Arrays& arrays, std::int64_t count);

  Array<std::uint32_t> sources{capacity};
  Array<std::uint32_t> rows{capacity};
  Array<std::uint32_t> edges{capacity};

private:
  struct Input {
    ir::Read read;
    std::size_t bytes;
    Buffer gathered;
  };

  std::vector<Input> inputs_;
  Buffer messages_;
  KernelArguments arguments_;
  std::unique_ptr<Kernel> kernel_;
};

} // namespace tiga::runtime
