#include "runtime/reverse_loop.hpp"

#include <cmath>

#include "base/budget.hpp"
#include "base/memory.hpp"
#include "base/numbers.hpp"
#include "comm/collectives.hpp"
#include "device/memory.hpp"

namespace tiga::runtime {
namespace {

/// Up to so much, every state is kept.
constexpr double trivial_bytes = 16 << 20;

std::int64_t stretches_for(std::int64_t steps, int levels) {
  return static_cast<std::int64_t>(std::ceil(std::pow(static_cast<double>(steps), 1.0 / levels)));
}

int levels_for(std::int64_t steps, std::size_t state_bytes, Device device) {
  const auto allowed = static_cast<double>(
      std::min<std::size_t>(room_in(tier_of(device)) / 4, machine_memory() / 16));
  const auto bytes_at = [&](int levels) {
    return static_cast<double>(state_bytes) * levels *
           static_cast<double>(stretches_for(steps, levels));
  };
  if (bytes_at(1) <= std::min(trivial_bytes, allowed)) {
    return 1;
  }
  int levels = 2;
  while (bytes_at(levels) > allowed && stretches_for(steps, levels) > 2) {
    ++levels;
  }
  return levels;
}

class Reversal {
public:
  Reversal(const ReverseLoop& loop, Scheduler& scheduler, Device device)
      : loop_(loop), scheduler_(scheduler), device_(device) {}

  /// Goes back through the `steps` that start from the present state.
  void go_back(std::int64_t steps, int levels) {
    if (steps == 1) {
      return loop_.backward.run(scheduler_);
    }
    const std::int64_t stride = divide_up(steps, stretches_for(steps, std::max(levels, 1)));
    std::int64_t first = 0;
    for (; first + stride < steps; first += stride) {
      push();
      for (std::int64_t step = 0; step < stride; ++step) {
        loop_.forward.run(scheduler_);
      }
    }
    go_back(steps - first, levels - 1);
    for (; first > 0; first -= stride) {
      pop();
      go_back(stride, levels - 1);
    }
  }

private:
  void push() {
    for (std::size_t part = 0; const Buffer* state : loop_.forward.state) {
      if (top_ == stack_.size()) {
        stack_.push_back((loop_.is_pageable[part]
                              ? device::pageable_buffer
                              : device::passing_buffer)(device_, state->size()));
      }
      device::copy(stack_[top_++], *state);
      ++part;
    }
  }

  void pop() {
    for (std::size_t part = loop_.forward.state.size(); part-- > 0;) {
      device::copy(*loop_.forward.state[part], stack_[--top_]);
    }
  }

  const ReverseLoop& loop_;
  Scheduler& scheduler_;
  Device device_;
  std::vector<Buffer> stack_;
  std::size_t top_ = 0;
};

} // namespace

void ReverseLoop::run(comm::Communicator& comm, Scheduler& scheduler, Device device) const {
  const std::int64_t steps = bound_of(comm, *op, *count);
  if (!reads_state || steps == 0) {
    for (std::int64_t step = 0; step < steps; ++step) {
      backward.run(scheduler);
    }
    return;
  }
  std::size_t bytes = 0;
  for (const Buffer* part : forward.state) {
    bytes += part->size() + sizeof(Buffer);
  }
  Reversal(*this, scheduler, device)
      .go_back(steps, comm::all_reduce(comm, levels_for(steps, bytes, device), Fold::max));
}

} // namespace tiga::runtime
