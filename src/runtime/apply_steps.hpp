#pragma once

#include <map>

#include "graph/pages.hpp"
#include "passes/passes.hpp"
#include "runtime/executor.hpp"

namespace tiga::runtime {

/// The arrays that a kernel reads for one page.
using Inputs = std::map<ir::Read, Buffer>;

/// The kernels of an apply for rows whose edges come a part at a time. States are an array for each
/// part of the reducer's state.
class ApplySteps {
public:
  ApplySteps(const Executor& executor, const ir::Program& program, const ir::Op& apply,
             bool with_positions);

  std::size_t state_bytes() const;
  std::vector<Buffer> new_states(std::int64_t rows) const;
  std::vector<Buffer> part(std::vector<Buffer> states, std::int64_t first, std::int64_t rows) const;

  /// Reduces the page's edges, after the states `before` if it `resumes`. `results` are the edge
  /// outputs and then the new states, which can be the old ones unless the order is strict.
  void advance(const graph::Page& page, bool resumes, const Inputs& inputs,
               const std::vector<Buffer>& before, const std::vector<Buffer>& results) const;

  /// Turns the last states into the row outputs.
  void finish(std::int64_t rows, const Inputs& inputs, const std::vector<Buffer>& states,
              const std::vector<Buffer>& results) const;

private:
  void launch(std::size_t step, std::int64_t rows, const graph::Page* page, Inputs inputs,
              const std::vector<Buffer>& states, const std::vector<Buffer>& results) const;

  Device device_;
  bool with_positions_;
  passes::Continued code_;
  std::vector<std::unique_ptr<Routine>> routines_;
};

} // namespace tiga::runtime
