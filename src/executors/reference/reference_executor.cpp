#include "executors/reference/reference_executor.hpp"

#include "executors/reference/interpreter.hpp"
#include "runtime/compilation.hpp"

namespace tiga::executors {
namespace {

using ir::ApplyRegion;
using reference::Item;
using reference::Items;

class Interpretation final : public runtime::Kernel {
public:
  Interpretation(const ir::Program& program, const runtime::KernelRequest& request)
      : program_(program), op_(*request.op), rows_(request.rows), layout_(request.layout),
        fields_by_slot_(request.traits.fields_by_slot), reads_(ir::reads_of(program, op_)),
        folds_(ir::result_folds(op_)) {
    if (layout_ != nullptr) {
      const auto& tables = std::get<graph::RowTables>(layout_->tables);
      csr_ = {.row_starts = tables.starts, .sources = tables.sources, .patterns = tables.patterns};
    }
  }

  void launch(runtime::Phase phase, const runtime::KernelArguments& arguments,
              FunctionRef<void()>) override {
    if (phase == runtime::Phase::interior) {
      return;
    }
    arguments_ = &arguments;
    for (std::size_t result = 0; result < folds_.size(); ++result) {
      if (const std::optional<Fold> fold = folds_[result]) {
        store(reference::identity_of(*fold, type_of(result)), arguments.results[result], 0);
      }
    }
    for (row_ = 0; row_ < rows_; ++row_) {
      const Items outputs = run_row();
      deliver(outputs, folds_.size() - outputs.size(), row_);
    }
  }

private:
  const ir::TensorType& type_of(std::size_t result) const {
    return program_.tensor(op_.results[result]);
  }

  std::int64_t edge() const {
    return layout_->edge_ids ? static_cast<std::int64_t>((*layout_->edge_ids)[slot_])
                             : csr_.field_row(row_, slot_);
  }

  Item read(const ir::Read& wanted) const {
    if (wanted == ir::edge_id_read) {
      return {DType::int32, {}, {{.integer = static_cast<std::int32_t>(edge())}}};
    }
    const auto& input = arguments_->inputs[std::ranges::find(reads_, wanted) - reads_.begin()];
    const ir::TensorType& type = program_.tensor(wanted.value);
    switch (wanted.access) {
    case ir::Access::whole:
      return reference::load(type, input.data, 0);
    case ir::Access::row:
      return reference::load(type, input.data, row_);
    case ir::Access::edge:
      return reference::load(type, input.data, fields_by_slot_ ? slot_ : edge());
    case ir::Access::source:
    case ir::Access::edge_id:
      break;
    }
    const std::int64_t source = csr_.source(row_, slot_);
    return source < layout_->owned_sources
               ? reference::load(type, input.data, source)
               : reference::load(type, input.ghosts, source - layout_->owned_sources);
  }

  Items call(const ir::Region& region, const Items& arguments) const {
    return reference::evaluate(program_, region, arguments,
                               [&](const ir::Read& wanted) { return read(wanted); });
  }

  void deliver(const Items& items, std::size_t result, std::int64_t position) const {
    for (const Item& item : items) {
      std::byte* array = arguments_->results[result];
      if (const std::optional<Fold> fold = folds_[result]) {
        store(fold_items(*fold, reference::load(type_of(result), array, 0), item), array, 0);
      } else {
        store(item, array, position);
      }
      ++result;
    }
  }

  Items run_row() {
    if (op_.is_tensor_op()) {
      Items operands;
      for (const ir::ValueId operand : op_.operands) {
        operands.push_back(read(*std::ranges::find(reads_, operand, &ir::Read::value)));
      }
      return {reference::evaluate(program_, op_, operands)};
    }
    return call(op_.regions.back(), op_.kind == ir::OpKind::apply ? reduce_row() : Items());
  }

  Items reduce_row() {
    const Array<std::int64_t>& starts = csr_.row_starts;
    const auto messages = std::ssize(op_.region(ApplyRegion::lift).arguments);
    Items state = call(op_.region(ApplyRegion::identity), {});
    const std::optional<Direction> scan = op_.attributes.scan();
    for (std::int64_t step = 0; step < starts[row_ + 1] - starts[row_]; ++step) {
      slot_ = scan == Direction::backward ? starts[row_ + 1] - 1 - step : starts[row_] + step;
      const Items sent = call(op_.region(ApplyRegion::edge), scan ? state : Items());
      deliver({sent.begin() + messages, sent.end()}, 0, edge());
      const Items lifted =
          call(op_.region(ApplyRegion::lift), {sent.begin(), sent.begin() + messages});
      state.insert(state.end(), lifted.begin(), lifted.end());
      state = call(op_.region(ApplyRegion::combine), state);
    }
    return call(op_.region(ApplyRegion::finalize), state);
  }

  const ir::Program& program_;
  const ir::Op& op_;
  std::int64_t rows_;
  const graph::Layout* layout_;
  graph::Csr csr_;
  bool fields_by_slot_;
  std::vector<ir::Read> reads_;
  std::vector<std::optional<Fold>> folds_;

  const runtime::KernelArguments* arguments_ = nullptr;
  std::int64_t row_ = 0;
  std::int64_t slot_ = 0;
};

class InterpretedRoutine final : public runtime::Routine {
public:
  InterpretedRoutine(const ir::Program& program, const ir::Op& op,
                     const graph::LayoutTraits& traits)
      : program_(program), op_(op), traits_(traits) {}

  std::unique_ptr<runtime::Kernel> bind(std::int64_t rows,
                                        const graph::Layout* layout) const override {
    return std::make_unique<Interpretation>(program_,
                                            runtime::KernelRequest{&op_, rows, layout, traits_});
  }

  std::string code(CodeKind) const override { return {}; }

private:
  const ir::Program& program_;
  const ir::Op& op_;
  graph::LayoutTraits traits_;
};

class ReferenceExecutor final : public runtime::Executor {
public:
  std::string_view name() const override { return "reference"; }

  ir::Program transform(ir::Program program) const override { return program; }

  graph::LayoutKind choose_layout(const ir::Program&, const ir::Op&, bool) const override {
    return graph::LayoutKind::rows;
  }

  std::unique_ptr<runtime::Routine> compile(const ir::Program& program, const ir::Op& op,
                                            const graph::LayoutTraits& traits) const override {
    return std::make_unique<InterpretedRoutine>(program, op, traits);
  }
};

} // namespace

const runtime::Executor& reference_executor() {
  static const ReferenceExecutor executor;
  return executor;
}

} // namespace tiga::executors
