#include "runtime/message_batch.hpp"

#include "base/rows.hpp"

namespace tiga::runtime {

MessageBatch::MessageBatch(const ir::Program& program, const passes::Messages& messages,
                           const Routine& routine)
    : messages_(Buffer::allocate(capacity * program.tensor(messages.map.results[0]).item_bytes())),
      arguments_{{}, {messages_.data()}}, kernel_(routine.bind(capacity, nullptr)) {
  for (const ir::Read& read : ir::reads_of(program, messages.map)) {
    const bool is_field = read.access != ir::Access::whole;
    const std::size_t bytes = program.tensor(read.value).item_bytes();
    inputs_.push_back({is_field ? messages.fields.at(read.value) : read, bytes,
                       touched_buffer(is_field ? capacity * bytes : 0)});
    arguments_.inputs.push_back({inputs_.back().gathered.data()});
  }
}

const std::byte* MessageBatch::compute(const Arrays& arrays, std::int64_t count) {
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    const auto& [read, bytes, gathered] = inputs_[index];
    if (read.access == ir::Access::whole) {
      arguments_.inputs[index].data = arrays.at(read);
      continue;
    }
    const auto& of_ends = read.access == ir::Access::source ? sources : rows;
    const auto& list = read.access == ir::Access::edge ? edges : of_ends;
    gather_rows(gathered.data(), arrays.at(read), IndexArray(list.slice(0, count)), bytes);
  }
  kernel_->launch(Phase::whole, arguments_, [] {});
  return messages_.data();
}

} // namespace tiga::runtime
