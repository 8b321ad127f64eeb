#include "executors/llvm/llvm_executor.hpp"

#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "base/rows.hpp"
#include "executors/llvm/jit.hpp"
#include "executors/table.hpp"
#include "kernels/tiling.hpp"
#include "passes/passes.hpp"

namespace tiga::executors {
namespace {

using graph::Visit;
using kernels::TableShape;
using kernels::Word;
using runtime::Phase;

struct Compiled : kernels::Interface {
  llvm::MachineCode code = nullptr;
  std::size_t scratch_bytes = 0;
  std::int64_t tile = 0;
  std::int64_t widest_item = 1;
};

/// The blocks of a map. Their size depends on the sizes alone, since it shapes the folds.
std::vector<Visit> visits_of_map(const Compiled& compiled, std::int64_t rows) {
  constexpr std::int64_t block_elements = 1 << 14;
  constexpr std::int64_t most_partial_elements = 1 << 22;
  std::int64_t block_rows = std::max<std::int64_t>(block_elements / compiled.widest_item,
                                                   std::max<std::int64_t>(16 * compiled.tile, 64));
  for (const auto& result : compiled.folded) {
    const std::int64_t blocks = divide_up(most_partial_elements, result.type.item_size());
    block_rows = std::max(block_rows, divide_up(rows, blocks));
  }
  std::vector<Visit> visits;
  for (std::int64_t first = 0; first < rows || visits.empty(); first += block_rows) {
    visits.push_back({std::ssize(visits), first, std::min(first + block_rows, rows), 0, 1});
  }
  return visits;
}

class CompiledKernel final : public runtime::Kernel {
public:
  CompiledKernel(const Compiled& compiled, std::int64_t rows, const graph::Layout* layout)
      : compiled_(compiled), layout_(layout), shape_(compiled.shape), table_(shape_.size()) {
    set(Word::rows, rows);
    if (layout_ == nullptr) {
      map_visits_ = visits_of_map(compiled, rows);
    } else {
      describe_layout();
      make_waiting_states(compiled.states, rows);
    }
    blocks_ = layout_ == nullptr ? std::ssize(map_visits_) : layout_->blocks;
    for (const auto& result : compiled.folded) {
      folded_.push_back({result, Buffer::allocate(blocks_ * result.type.item_bytes())});
    }
    reserve_scratch(thread_count());
  }

  void reserve_scratch(int threads) {
    if (scratch_.size() < threads * compiled_.scratch_bytes) {
      scratch_ = Buffer::allocate(threads * compiled_.scratch_bytes);
    }
  }

  void launch(Phase phase, const runtime::KernelArguments& arguments,
              FunctionRef<void()> between_blocks) override {
    point_at(arguments, shape_, table_);
    for (const FoldedResult& result : folded_) {
      point(shape_.result(result.index), result.by_block.data());
    }
    reserve_scratch(thread_count());
    const std::vector<Visit>& visits = visits_of(phase);
    parallel_for(std::ssize(visits), [&](std::int64_t visit, int thread) {
      run(table_, visits[visit], thread, between_blocks);
    });
    if (phase != Phase::interior) {
      for (const FoldedResult& result : folded_) {
        fold_blocks(result, arguments.results[result.index]);
      }
    }
  }

  void take_turns(std::span<const graph::Turn> turns,
                  const std::array<runtime::KernelArguments, 2>& arguments,
                  FunctionRef<void()> between_blocks) override {
    odd_table_ = table_;
    point_at(arguments[0], shape_, table_);
    point_at(arguments[1], shape_, odd_table_);
    reserve_scratch(thread_count());
    parallel_for(std::ssize(turns), [&](std::int64_t index, int thread) {
      const auto [visit, step] = turns[index];
      run(step % 2 == 0 ? table_ : odd_table_, *visit, thread, between_blocks);
    });
  }

private:
  struct FoldedResult : Compiled::FoldedResult {
    Buffer by_block;
  };

  void run(const std::vector<std::uintptr_t>& table, const Visit& visit, int thread,
           FunctionRef<void()> between_blocks) const {
    compiled_.code(table.data(), &visit, scratch_.data() + (thread * compiled_.scratch_bytes));
    if (thread == 0) {
      between_blocks();
    }
  }

  void set(Word word, std::int64_t number) { table_[TableShape::word(word)] = number; }
  void point(std::size_t word, const void* to) {
    table_[word] = reinterpret_cast<std::uintptr_t>(to);
  }
  void point(Word word, const void* to) { point(TableShape::word(word), to); }

  void describe_layout() {
    set(Word::edges, layout_->edges);
    set(Word::owned_sources, layout_->owned_sources);
    if (std::holds_alternative<graph::RowTables>(layout_->tables)) {
      for (const auto& [word, array] : row_tables_of(*layout_)) {
        point(word, array.data());
      }
      return;
    }
    const auto& slices = std::get<graph::SliceTables>(layout_->tables);
    point(Word::run_starts, slices.run_starts.data());
    point(Word::runs, slices.runs.data());
    point(Word::offsets, slices.offsets.data());
    point(Word::segment_rows, slices.rows.data());
    point(Word::patterns, slices.patterns.data());
  }

  void make_waiting_states(const std::vector<ir::TensorType>& types, std::int64_t rows) {
    if (!is_split(layout_->kind) || layout_->boundary.empty()) {
      return;
    }
    for (const ir::TensorType& type : types) {
      const std::size_t word = shape_.state(waiting_states_.size());
      point(word, waiting_states_.emplace_back(touched_buffer(rows * type.item_bytes())).data());
    }
  }

  const std::vector<Visit>& visits_of(Phase phase) const {
    if (phase == Phase::whole) {
      return map_visits_;
    }
    return phase == Phase::interior ? layout_->interior : layout_->boundary;
  }

  void fold_blocks(const FoldedResult& result, std::byte* total) const {
    const std::size_t bytes = result.type.item_bytes();
    const std::int64_t elements = result.type.item_size();
    copy_bytes(total, result.by_block.data(), bytes);
    for (std::int64_t block = 1; block < blocks_; ++block) {
      fold_elements(result.fold, result.type.dtype, total, total,
                    result.by_block.data() + (block * bytes), elements);
    }
  }

  const Compiled& compiled_;
  const graph::Layout* layout_;
  TableShape shape_;
  std::vector<std::uintptr_t> table_;
  std::vector<std::uintptr_t> odd_table_;
  std::vector<Visit> map_visits_;
  std::int64_t blocks_ = 0;
  std::vector<FoldedResult> folded_;
  std::vector<Buffer> waiting_states_;
  Buffer scratch_;
};

class CompiledRoutine final : public runtime::Routine {
public:
  CompiledRoutine(const ir::Program& program, const ir::Op& op, const graph::LayoutTraits& traits)
      : program_(program), op_(op), traits_(traits) {
    const kernels::LoopFunction function =
        kernels::lower(program, op, traits, llvm::vector_bytes());
    compiled_ = {kernels::interface_of(program, op), llvm::compile_for_host(function),
                 function.scratch_bytes, function.tile};
    for (const ir::Op& inner : op.regions[0].ops) {
      compiled_.widest_item =
          std::max(compiled_.widest_item, program.tensor(inner.results[0]).item_size());
    }
  }

  std::unique_ptr<runtime::Kernel> bind(std::int64_t rows,
                                        const graph::Layout* layout) const override {
    return std::make_unique<CompiledKernel>(compiled_, rows, layout);
  }

  std::string code(CodeKind kind) const override {
    if (kind == CodeKind::cuda || kind == CodeKind::ptx) {
      return {};
    }
    const kernels::LoopFunction function =
        kernels::lower(program_, op_, traits_, llvm::vector_bytes());
    return kind == CodeKind::loops ? kernels::print(function)
                                   : llvm::listing(function, kind == CodeKind::assembly);
  }

private:
  const ir::Program& program_;
  const ir::Op& op_;
  graph::LayoutTraits traits_;
  Compiled compiled_;
};

class LlvmExecutor final : public runtime::Executor {
public:
  std::string_view name() const override { return "cpu-llvm-jit"; }

  bool takes_turns() const override { return true; }

  ir::Program transform(ir::Program program) const override {
    return passes::optimize(std::move(program));
  }

  graph::LayoutKind choose_layout(const ir::Program& program, const ir::Op& apply,
                                  bool repeated) const override {
    return kernels::choose_layout(program, apply, repeated);
  }

  bool can_tile(const ir::Program& program, const ir::Op& apply) const override {
    return kernels::can_tile(program, apply);
  }

  std::unique_ptr<runtime::Routine> compile(const ir::Program& program, const ir::Op& op,
                                            const graph::LayoutTraits& traits) const override {
    return std::make_unique<CompiledRoutine>(program, op, traits);
  }
};

} // namespace

const runtime::Executor& llvm_executor() {
  static const LlvmExecutor executor;
  return executor;
}

} // namespace tiga::executors
