#pragma once

#include "ir/ir.hpp"

namespace tiga::ir {

/// Appends type-checked operations to a program, for every front end.
class Recorder {
public:
  const Program& program() const { return program_; }

  ValueId add_input(const std::string& name, Type type);

  /// Gives `op` its id and results, appends it to the innermost open region, and returns those.
  ValueIds record(Op op);

  /// Opens a region with arguments of these types while `body` records into it.
  Region record_region(const std::vector<Type>& arguments,
                       FunctionRef<ValueIds(const ValueIds& arguments)> body);

  /// The program so far, with these outputs.
  Program finish(std::vector<std::string> names, ValueIds outputs) const;

  /// While it lives, operations are recorded as made for `origin`: with its id and location.
  class Attribution {
  public:
    Attribution(Recorder& recorder, const Op& origin)
        : recorder_(recorder), previous_(std::exchange(recorder.origin_, &origin)) {}
    ~Attribution() { recorder_.origin_ = previous_; }
    Attribution(const Attribution&) = delete;
    Attribution& operator=(const Attribution&) = delete;

  private:
    Recorder& recorder_;
    const Op* previous_;
  };

  /// An origin with a new id, for a front end that makes several operations of one line.
  Op new_origin(Location location) { return {.id = next_id_++, .location = std::move(location)}; }

private:
  const Op* origin_ = nullptr;
  Program program_;
  std::vector<Region> open_regions_;
  std::int64_t next_id_ = 0;
};

} // namespace tiga::ir
