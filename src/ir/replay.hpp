#pragma once

#include "ir/recording.hpp"

namespace tiga::ir {

/// Records the operations of one program into another, and knows what each value has become there.
/// A value that is replayed again, as in a region that is inlined twice, has its latest copy.
class Replay {
public:
  /// What a field read stands for where its region is inlined.
  using FieldReader = FunctionRef<Value(Value field, Access access)>;

  /// Spaces that are not in `spaces` keep their names.
  Replay(const Program& from, Recorder& to, std::map<std::string, std::string> spaces = {})
      : from_(from), to_(to), spaces_(std::move(spaces)), values_(from.types.size()) {}

  Value operator[](ValueId value) const { return values_[value]; }
  Values operator[](const ValueIds& values) const;
  void bind(const ValueIds& values, const Values& copies);

  /// Declares the inputs of the first program in the second.
  void copy_inputs();

  /// Records `op` as it is, with its regions.
  void copy(const Op& op);

  /// Records the operations of `region` at the current place, and returns what it yields.
  Values run(const Region& region, const Values& arguments);
  Values run(const Region& region, const Values& arguments, FieldReader read);

private:
  std::string space_for(const std::string& space) const;
  Type type_for(ValueId value) const;

  const Program& from_;
  Recorder& to_;
  std::map<std::string, std::string> spaces_;
  Values values_;
};

/// Records the read of a field at the current edge or row.
Value read_field(Value field, Access access);

} // namespace tiga::ir
