#pragma once

#include "api/state.hpp"
#include "runtime/loop.hpp"
#include "storage/checkpoint_file.hpp"
#include "tiga/checkpoints.hpp"

namespace tiga::api {

/// Carries out CheckpointOptions for an executable. All of it is collective.
class Checkpointer final : public runtime::LoopKeeper {
public:
  Checkpointer(CheckpointOptions options, Program program,
               const std::map<std::string, Graph>& graphs);

  /// Comes before each run, with all its inputs.
  void begin(const Tensors& inputs);

  std::int64_t before(int loop, std::span<const runtime::StatePart> state) override;
  std::int64_t steps_until_due(std::int64_t done) const override;
  void after_step(int loop, std::int64_t done, std::span<const runtime::StatePart> state) override;

private:
  void serve(int loop, std::int64_t done, std::span<const runtime::StatePart> state, bool is_due);
  storage::CheckpointPart stored(const runtime::StatePart& part) const;
  void restore(const runtime::StatePart& part, const Tensor& stored) const;

  CheckpointOptions options_;
  Program program_;
  Graph graph_;
  comm::Communicator& comm_;
  ir::RelationType spaces_;
  storage::RunChecksums run_{};
  std::optional<storage::CheckpointHead> ahead_; // a checkpoint that the run has not reached
};

} // namespace tiga::api
