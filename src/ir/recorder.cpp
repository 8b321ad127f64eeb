#include "ir/recorder.hpp"

#include "ir/type_rules.hpp"

namespace tiga::ir {

ValueId Recorder::add_input(const std::string& name, Type type) {
  if (const auto* tensor = std::get_if<TensorType>(&type)) {
    check_item_shape(tensor->shape);
  }
  program_.input_names.push_back(name);
  return program_.body.arguments.emplace_back(program_.add_value(std::move(type)));
}

ValueIds Recorder::record(Op op) {
  op.id = origin_ == nullptr ? next_id_++ : origin_->id;
  if (origin_ != nullptr) {
    op.location = origin_->location;
  }
  for (Type& type : result_types(program_, op)) {
    op.results.push_back(program_.add_value(std::move(type)));
  }
  Region& region = open_regions_.empty() ? program_.body : open_regions_.back();
  return region.ops.emplace_back(std::move(op)).results;
}

Region Recorder::record_region(const std::vector<Type>& arguments,
                               FunctionRef<ValueIds(const ValueIds&)> body) {
  ValueIds values;
  for (const Type& type : arguments) {
    values.push_back(program_.add_value(type));
  }
  open_regions_.emplace_back();
  try {
    ValueIds yielded = body(values);
    Region region{std::move(values), std::move(open_regions_.back().ops), std::move(yielded)};
    open_regions_.pop_back();
    return region;
  } catch (...) {
    open_regions_.pop_back();
    throw;
  }
}

Program Recorder::finish(std::vector<std::string> names, ValueIds outputs) const {
  Program finished = program_;
  finished.output_names = std::move(names);
  finished.body.yielded = std::move(outputs);
  return finished;
}

} // namespace tiga::ir
