#pragma once

#include "ir/replay.hpp"

namespace tiga::passes {

/// One reverse sweep: it records the cotangents of operations that `replay` has recorded. The
/// program must be unfused. A cotangent has its value's type, but for a half it is float32.
class Pullback {
public:
  Pullback(const ir::Program& program, const std::vector<bool>& active, ir::Replay& replay)
      : program_(program), active_(active), replay_(replay) {}

  /// Adds to the cotangent of `value`, summing over the axes and rows that it was broadcast to.
  void add(ir::ValueId value, Value cotangent);

  std::optional<Value> find(ir::ValueId value) const;
  Value find_or_zero(ir::ValueId value) const;

  /// Takes the cotangents of the region's results back to its arguments and to what it reads.
  void sweep(const ir::Region& region);

private:
  friend class ApplyPullback;

  void accumulate(const ir::Read& read, Value cotangent);
  void pull_tensor_op(const ir::Op& op, Value cotangent);
  void pull_all_reduce(const ir::Op& op);
  void pull_regroup(const ir::Op& op);
  void pull_loop(const ir::Op& op);
  void pull_apply(const ir::Op& op);

  const ir::Program& program_;
  const std::vector<bool>& active_;
  ir::Replay& replay_;
  std::map<ir::Read, Value> cotangents_; // in an edge function, a field has those of its items
};

} // namespace tiga::passes
