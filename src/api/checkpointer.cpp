#include "api/checkpointer.hpp"

#include <filesystem>

#include "api/run_checksums.hpp"
#include "comm/collectives.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"
#include "storage/result_file.hpp"

namespace tiga::api {
namespace {

const Graph& only_graph(const std::map<std::string, Graph>& graphs) {
  if (graphs.size() != 1 || graphs.begin()->second.state()->prepared.local().bipartite) {
    reject("checkpoints need a program with one graph, which is square");
  }
  return graphs.begin()->second;
}

} // namespace

Checkpointer::Checkpointer(CheckpointOptions options, Program program,
                           const std::map<std::string, Graph>& graphs)
    : options_(std::move(options)), program_(std::move(program)), graph_(only_graph(graphs)),
      comm_(graph_.state()->runtime->comm) {
  const ir::Program& code = program_.code();
  for (const ir::ValueId input : code.body.arguments) {
    if (const auto* type = std::get_if<ir::RelationType>(&code.types[input])) {
      spaces_ = *type;
    }
  }
  comm::agree(comm_, [&] {
    storage::Hdf5::load();
    if (spaces_.sources != spaces_.destinations) {
      reject("checkpoints need a program whose relation has one space of nodes");
    }
  });
  storage::check_writable(comm_, options_.path);
}

void Checkpointer::begin(const Tensors& inputs) {
  const std::string& path = options_.path;
  std::error_code ignored;
  const bool exists =
      comm::all_reduce<std::int32_t>(comm_, std::filesystem::exists(path, ignored), Fold::max) != 0;
  comm::agree(comm_, [&] {
    if (exists && !options_.resume) {
      reject("the checkpoint {} exists; resume from it, or remove it", path);
    }
  });
  ahead_ = exists ? std::optional(storage::read_checkpoint_head(comm_, path)) : std::nullopt;
  run_ = checksums_of_run(program_, spaces_, graph_, inputs);
  comm::agree(comm_, [&] {
    for (std::size_t part = 0; ahead_ && part < run_.size(); ++part) {
      if (ahead_->run[part] != run_[part]) {
        reject("the checkpoint {} is of another {}", path, storage::run_parts[part]);
      }
    }
  });
  if (options_.resume && options_.note) {
    options_.note(ahead_
                      ? fmt::format("resuming after step {}, from {}", ahead_->step, path)
                      : fmt::format("there is no checkpoint {}, so the run starts afresh", path));
  }
}

/// Nodes go in the order of their ids, and edges in that of their destinations.
storage::CheckpointPart Checkpointer::stored(const runtime::StatePart& part) const {
  const ir::TensorType& type = part.type;
  Buffer bytes = part.buffer->device().is_gpu() ? part.buffer->to({}) : *part.buffer;
  if (!part.old_rows.empty()) {
    const Buffer renumbered = std::exchange(bytes, device::passing_buffer({}, bytes.size()));
    device::scatter_rows(bytes, renumbered, device::on_device({}, part.old_rows),
                         type.item_bytes());
  }
  const Tensor rows(type.dtype,
                    {static_cast<std::int64_t>(bytes.size() / type.item_bytes()), type.item_size()},
                    bytes);
  if (type.space == spaces_.sources) {
    return {graph_.state()->prepared.local().destinations.to_id_order(rows), true};
  }
  return {rows, type.space == spaces_.edges};
}

void Checkpointer::restore(const runtime::StatePart& part, const Tensor& stored) const {
  const Tensor rows = part.type.space == spaces_.sources
                          ? graph_.state()->prepared.local().destinations.from_id_order(stored)
                          : stored;
  const Buffer& state = *part.buffer;
  if (rows.buffer().data() != state.data() || rows.device() != state.device()) {
    device::gather_rows(state, rows.buffer().to(state.device()), part.old_rows,
                        part.type.item_bytes());
  }
}

std::int64_t Checkpointer::before(int loop, std::span<const runtime::StatePart> state) {
  comm::agree(comm_, [&] {
    for (const runtime::StatePart& part : state) {
      if (part.type.space == spaces_.edges) {
        require_ranges(graph_, "a checkpoint of values for the edges");
      }
    }
  });
  std::int64_t done = 0;
  if (ahead_ && ahead_->loop == loop) {
    std::vector<storage::CheckpointPart> parts;
    for (const runtime::StatePart& part : state) {
      parts.push_back(stored(part));
    }
    storage::read_checkpoint(comm_, options_.path, *ahead_, parts);
    done = ahead_->step;
    ahead_.reset();
    for (std::size_t index = 0; index < parts.size(); ++index) {
      restore(state[index], parts[index].rows);
    }
  }
  serve(loop, done, state, false);
  return done;
}

std::int64_t Checkpointer::steps_until_due(std::int64_t done) const {
  return options_.every > 0 ? options_.every - (done % options_.every)
                            : std::numeric_limits<std::int64_t>::max();
}

void Checkpointer::after_step(int loop, std::int64_t done,
                              std::span<const runtime::StatePart> state) {
  serve(loop, done, state, options_.every > 0 && done % options_.every == 0);
}

void Checkpointer::serve(int loop, std::int64_t done, std::span<const runtime::StatePart> state,
                         bool is_due) {
  const auto own = options_.poll ? options_.poll() : CheckpointRequest::none;
  const auto request = static_cast<CheckpointRequest>(
      comm::all_reduce(comm_, static_cast<std::int32_t>(own), Fold::max));
  if (!ahead_ && (is_due || request != CheckpointRequest::none)) {
    const double began = now();
    std::vector<storage::CheckpointPart> parts;
    for (const runtime::StatePart& part : state) {
      parts.push_back(stored(part));
    }
    storage::write_checkpoint(comm_, options_.path, {run_, loop, done}, parts);
    graph_.state()->runtime->trace.add("checkpoint", began, now());
  }
  if (request == CheckpointRequest::save_and_stop) {
    comm::agree(comm_, [&] {
      fail("the run was told to stop after step {}, and can resume from {}", done, options_.path);
    });
  }
}

} // namespace tiga::api
