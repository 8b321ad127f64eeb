#include "executors/cuda/cuda_executor.hpp"

#include <cstring>
#include <mutex>

#include "base/numbers.hpp"
#include "device/kernel.hpp"
#include "device/memory.hpp"
#include "device/nvrtc.hpp"
#include "device/rows.hpp"
#include "executors/cuda/emitter.hpp"
#include "executors/table.hpp"
#include "graph/pieces.hpp"
#include "kernels/tiling.hpp"
#include "passes/passes.hpp"

namespace tiga::executors::cuda {
namespace {

using kernels::Word;
using runtime::Phase;

constexpr std::int64_t block_warps = device::block_threads / graph::warp_lanes;

/// A graph::Pass on a GPU.
struct Pass {
  Buffer bundles;
  Buffer pieces;
  Buffer places;
};

/// A layout on a GPU. Kernels with equal teams share its pieces, and all share the rest.
class ResidentLayout {
public:
  struct Pieces {
    std::array<Pass, 3> passes;
    std::int64_t states;
  };

  static ResidentLayout& of(const graph::Layout& layout, Device device) {
    using ByDevice = std::map<Device, ResidentLayout>;
    if (!layout.on_devices.has_value()) {
      layout.on_devices = ByDevice();
    }
    return std::any_cast<ByDevice&>(layout.on_devices)
        .try_emplace(device, layout, device)
        .first->second;
  }

  ResidentLayout(const graph::Layout& layout, Device device) : device_(device) {
    for (const auto& [word, array] : row_tables_of(layout)) {
      const bool is_read = word == Word::row_starts
                               ? traits_of(layout).has_patterns
                               : word != Word::runs && word != Word::run_starts;
      if (is_read) {
        tables[word] = array.to(device);
      }
    }
  }

  const Pieces& pieces(const graph::Layout& layout, int team_lanes, bool splits,
                       std::int64_t tile) {
    const std::tuple key(team_lanes, splits, tile);
    if (!pieces_.contains(key)) {
      const auto upload = [device = device_](const graph::Pass& pass) {
        return Pass{pass.bundles.buffer().to(device), pass.pieces.buffer().to(device),
                    pass.places.buffer().to(device)};
      };
      const graph::Pieces cut = graph::cut_into_pieces(layout, team_lanes, splits, tile);
      pieces_[key] = {{upload(cut.interior), upload(cut.boundary), upload(cut.merging)},
                      cut.states};
    }
    return pieces_[key];
  }

  std::map<Word, Buffer> tables;

private:
  Device device_;
  std::map<std::tuple<int, bool, std::int64_t>, Pieces> pieces_;
};

/// What launching a kernel needs to know of its operation.
struct Compiled {
  Device device;
  device::Kernel kernel;
  kernels::Interface interface;
  int team_lanes;
  std::size_t warp_scratch_bytes; ///< In global memory.
  bool splits;
  std::size_t block_bytes; ///< In global memory.
  std::int64_t tile;
  std::size_t tiled_results;
  std::int64_t heads;

  /// How many warps share an item of a folded result.
  std::int64_t warps_an_item(const kernels::Interface::FoldedResult& result) const {
    return result.index < tiled_results ? block_warps : 1;
  }
};

/// What each warp keeps bounds their number, which depends on the sizes alone: it shapes the folds.
std::int64_t most_blocks(const Compiled& compiled) {
  constexpr std::size_t most_kept_bytes = 64 << 20;
  std::size_t bytes = compiled.warp_scratch_bytes * block_warps;
  for (const auto& result : compiled.interface.folded) {
    bytes += result.type.item_bytes() * block_warps / compiled.warps_an_item(result);
  }
  // Whether a block's memory is shared depends on the GPU, so that must not change the number.
  return bytes == 0 && compiled.tile == 0
             ? 1 << 24
             : std::clamp<std::int64_t>(most_kept_bytes / std::max<std::size_t>(bytes, 1), 1, 2048);
}

class GpuKernel final : public runtime::Kernel {
public:
  GpuKernel(const Compiled& compiled, std::int64_t rows, const graph::Layout* layout)
      : compiled_(compiled), shape_(compiled.interface.shape), words_(launch_words + shape_.size()),
        table_(std::span(words_).subspan(launch_words)) {
    table_[kernels::TableShape::word(Word::rows)] = rows;
    if (layout == nullptr) {
      add_launch({}, compiled.tile > 0 ? block_warps * divide_up(rows, compiled.tile)
                                       : warps_for(rows));
    } else {
      add_passes(*layout, rows);
    }
    // A fold over no rows still runs, and gives its identity.
    if (warps_ == 0 && !compiled.interface.folded.empty()) {
      add_launch({}, 1);
    }
    for (const auto& result : compiled.interface.folded) {
      by_warp_.push_back(
          allocate(warps_ / compiled.warps_an_item(result) * result.type.item_bytes()));
    }
    std::int64_t most = 0;
    for (const Launch& launch : launches_) {
      most = std::max(most, launch.blocks);
    }
    scratch_ = allocate(most * block_warps * compiled.warp_scratch_bytes);
    block_memory_ = allocate(most * compiled.block_bytes);
  }

  void launch(Phase phase, const runtime::KernelArguments& arguments,
              FunctionRef<void()>) override {
    const device::Context context(compiled_.device);
    point_at(arguments, shape_, table_);
    const auto& folded = compiled_.interface.folded;
    const std::size_t interior = phase == Phase::whole ? 0 : 1;
    const std::span<Launch> all(launches_);
    for (Launch& launch : phase == Phase::interior ? all.first(1) : all.subspan(interior)) {
      launch.words.scratch = scratch_.data();
      launch.words.block_memory = block_memory_.data();
      std::memcpy(words_.data(), &launch.words, sizeof launch.words);
      for (std::size_t index = 0; index < folded.size(); ++index) {
        table_[shape_.result(folded[index].index)] =
            device::word_of(by_warp_[index].data()) +
            (launch.first_warp / compiled_.warps_an_item(folded[index]) *
             folded[index].type.item_bytes());
      }
      compiled_.kernel.launch(launch.blocks, words_);
    }
    for (std::size_t index = 0; phase != Phase::interior && index < folded.size(); ++index) {
      const auto& [result, fold, type] = folded[index];
      const Buffer total({std::shared_ptr<void>(), arguments.results[result]}, type.item_bytes(),
                         compiled_.device);
      device::fold_items(fold, type.dtype, total, by_warp_[index]);
    }
  }

private:
  struct Launch {
    kernels::Launch words;
    std::int64_t blocks;
    std::int64_t first_warp; ///< Among those of all launches.
  };

  Buffer allocate(std::size_t size) const { return device::lasting_buffer(compiled_.device, size); }

  void add_launch(const kernels::Launch& words, std::int64_t warps) {
    const std::int64_t blocks = std::min(divide_up(warps, block_warps), most_blocks(compiled_));
    launches_.push_back({words, blocks, warps_});
    warps_ += blocks * block_warps;
  }

  std::int64_t warps_for(std::int64_t rows) const {
    return divide_up(rows, graph::warp_lanes / compiled_.team_lanes);
  }

  void add_passes(const graph::Layout& layout, std::int64_t rows) {
    ResidentLayout& resident = ResidentLayout::of(layout, compiled_.device);
    table_[kernels::TableShape::word(Word::owned_sources)] = layout.owned_sources;
    for (const auto& [word, array] : resident.tables) {
      table_[kernels::TableShape::word(word)] = device::word_of(array.data());
    }
    const auto& [passes, states] =
        resident.pieces(layout, compiled_.team_lanes, compiled_.splits, compiled_.tile);
    for (const Pass& pass : passes) {
      const auto count = static_cast<std::int64_t>(pass.bundles.size() / sizeof(graph::Bundle));
      const bool merges = &pass == &passes[2];
      std::int64_t warps =
          count * (compiled_.tile > 0 && !merges ? block_warps * compiled_.heads : 1);
      if (merges && layout.kind == graph::LayoutKind::tiles) {
        warps = warps_for(rows);
      }
      add_launch({count, pass.bundles.data(), pass.pieces.data(), pass.places.data(),
                  &pass == &passes[1], merges},
                 warps);
    }
    for (const ir::TensorType& type : compiled_.interface.states) {
      const std::size_t word = shape_.state(states_.size());
      table_[word] =
          device::word_of(states_.emplace_back(allocate(states * type.item_bytes())).data());
    }
  }

  const Compiled& compiled_;
  kernels::TableShape shape_;
  std::vector<std::uintptr_t> words_;
  std::span<std::uintptr_t> table_;
  std::vector<Launch> launches_; // an apply's first one is its interior
  std::int64_t warps_ = 0;
  std::vector<Buffer> by_warp_; // for each folded result
  std::vector<Buffer> states_;
  Buffer scratch_;
  Buffer block_memory_;
};

class GpuRoutine final : public runtime::Routine {
public:
  GpuRoutine(Device device, const ir::Program& program, const ir::Op& op,
             const graph::LayoutTraits& traits)
      : program_(program), op_(op), traits_(traits), compiled_(compile(device)) {}

  std::unique_ptr<runtime::Kernel> bind(std::int64_t rows,
                                        const graph::Layout* layout) const override {
    return std::make_unique<GpuKernel>(compiled_, rows, layout);
  }

  std::string code(CodeKind kind) const override {
    const kernels::LoopFunction function = kernels::lower_for_gpu(program_, op_, traits_);
    std::string source = emit(function, compiled_.interface.shape.size(),
                              device::gpu(compiled_.device).shared_bytes);
    switch (kind) {
    case CodeKind::loops:
      return kernels::print(function);
    case CodeKind::cuda:
      return source;
    case CodeKind::ptx:
      return device::ptx_of(source, device::gpu(compiled_.device));
    default:
      return {};
    }
  }

private:
  Compiled compile(Device device) const {
    const kernels::LoopFunction function = kernels::lower_for_gpu(program_, op_, traits_);
    const kernels::Interface interface = kernels::interface_of(program_, op_);
    const std::size_t teams = graph::warp_lanes / function.team_lanes;
    const std::size_t shared_bytes = device::gpu(device).shared_bytes;
    const std::size_t shared = has_shared_block(function, shared_bytes) ? function.block_bytes : 0;
    return {device,
            device::Kernel(device, emit(function, interface.shape.size(), shared_bytes), shared),
            interface,
            function.team_lanes,
            has_shared_scratch(function) ? 0 : teams * function.scratch_bytes,
            op_.kind == ir::OpKind::apply && kernels::splits_rows(op_),
            function.block_bytes - shared,
            function.tile,
            function.tiled_results,
            traits_.kind == graph::LayoutKind::tiles ? kernels::heads_of(program_, op_) : 1};
  }

  const ir::Program& program_;
  const ir::Op& op_;
  graph::LayoutTraits traits_;
  Compiled compiled_;
};

class CudaExecutor final : public runtime::Executor {
public:
  explicit CudaExecutor(Device device) : device_(device) { device::gpu(device); }

  std::string_view name() const override { return "cuda-nvrtc"; }
  Device device() const override { return device_; }

  ir::Program transform(ir::Program program) const override {
    return passes::optimize(std::move(program));
  }

  graph::LayoutKind choose_layout(const ir::Program& program, const ir::Op& apply,
                                  bool) const override {
    return kernels::splits_rows(apply) ? kernels::choose_layout(program, apply, false)
                                       : graph::LayoutKind::rows;
  }

  bool can_tile(const ir::Program& program, const ir::Op& apply) const override {
    return kernels::can_tile(program, apply);
  }

  std::unique_ptr<runtime::Routine> compile(const ir::Program& program, const ir::Op& op,
                                            const graph::LayoutTraits& traits) const override {
    return std::make_unique<GpuRoutine>(device_, program, op, traits);
  }

private:
  Device device_;
};

} // namespace
} // namespace tiga::executors::cuda

const tiga::runtime::Executor* tiga_cuda_executor(int ordinal) {
  static std::mutex mutex;
  static auto& executors = *new std::map<int, tiga::executors::cuda::CudaExecutor>();
  const std::scoped_lock lock(mutex);
  return &executors.try_emplace(ordinal, tiga::Device::cuda(ordinal)).first->second;
}
