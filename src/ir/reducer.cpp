#include "tiga/reducer.hpp"

#include <limits>

#include "base/fail.hpp"
#include "ir/recording.hpp"

namespace tiga {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A reducer that folds each message on its own with `combine`, from `start(dtype)`.
Reducer each_message(Operand (*start)(DType), Value (*combine)(const Operand&, const Operand&)) {
  Reducer reducer;
  reducer.order = Order::free;
  reducer.identity = [start](const Values& like) {
    Values state;
    for (const Value& item : like) {
      state.push_back(full_like(item, start(item.dtype())));
    }
    return state;
  };
  reducer.combine = [combine](const Values& left, const Values& right) {
    Values state;
    for (std::size_t index = 0; index < left.size(); ++index) {
      state.push_back(combine(left[index], right[index]));
    }
    return state;
  };
  return reducer;
}

Operand highest(DType dtype) {
  if (is_floating(dtype)) {
    return infinity;
  }
  return dtype == DType::int32 ? INT32_MAX : INT64_MAX;
}

Operand lowest(DType dtype) {
  if (is_floating(dtype)) {
    return -infinity;
  }
  return dtype == DType::int32 ? INT32_MIN : INT64_MIN;
}

/// What the scores of a row are taken relative to. Minus infinity would give inf - inf.
Value shift_for(Value top) {
  return where(equal(top, -infinity), 0, top);
}

} // namespace

Reducer Reducer::deterministic() const {
  Reducer strict = *this;
  strict.order = Order::strict;
  return strict;
}

namespace reducers {

Reducer sum() {
  return each_message([](DType) { return Operand(0); }, operator+);
}

Reducer product() {
  return each_message([](DType) { return Operand(1); }, operator*);
}

Reducer min() {
  return each_message(highest, minimum);
}

Reducer max() {
  return each_message(lowest, maximum);
}

Reducer mean() {
  Reducer reducer = sum();
  reducer.lift = [](Values messages) {
    // An integer count stays exact where float32 would stop at 2^24.
    messages.push_back(ir::materialize(ir::recorder_of(messages), 1, DType::int64));
    return messages;
  };
  reducer.finalize = [](Values state) {
    const Value count = state.back();
    state.pop_back();
    for (Value& total : state) {
      if (!is_floating(total.dtype())) {
        reject("mean needs floating-point messages, but got {}", name_of(total.dtype()));
      }
      total = total / cast(count, total.dtype());
    }
    return state;
  };
  return reducer;
}

Reducer online_softmax() {
  // The state is the largest score, and the sums of weights and of weighted values relative to it.
  Reducer reducer;
  reducer.order = Order::free;
  reducer.identity = [](const Values& like) {
    return Values{full_like(like[0], -infinity), full_like(like[1], 0), full_like(like[2], 0)};
  };
  reducer.lift = [](const Values& messages) {
    if (messages.size() != 2) {
      reject("online_softmax takes a score and a value, but got {} messages", messages.size());
    }
    return Values{messages[0], full_like(messages[0], 1), messages[1]};
  };
  reducer.combine = [](const Values& left, const Values& right) {
    // The side with the top score keeps its scale, so one exponential is enough.
    const Value top = maximum(left[0], right[0]);
    const Value lower = exp(minimum(left[0], right[0]) - shift_for(top));
    const Value left_scale = where(left[0] > right[0], 1, lower);
    const Value right_scale = where(left[0] < right[0], 1, lower);
    return Values{top, (left[1] * left_scale) + (right[1] * right_scale),
                  (left[2] * left_scale) + (right[2] * right_scale)};
  };
  reducer.share = [](const Values& last, const Values& lifted) {
    const Value scale = exp(lifted[0] - shift_for(last[0]));
    return Values{full_like(last[0], 0), lifted[1] * scale, lifted[2] * scale};
  };
  reducer.finalize = [](const Values& state) {
    return Values{where(equal(state[1], 0), 0, state[2] / state[1])};
  };
  return reducer;
}

} // namespace reducers
} // namespace tiga
