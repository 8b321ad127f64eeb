// Runs a kernel one warp at a time. Each lane has a stack of its own.

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <utility>

#include <dlfcn.h>

#include "tests/cuda/stand_in/hooks.hpp"
#include "tests/cuda/stand_in/machine.hpp"

// swapcontext would make a system call in each shuffle.
extern "C" void tiga_switch_stack(void** from, void* to);
asm(R"(
  .pushsection .text
  .hidden tiga_switch_stack
  .globl tiga_switch_stack
tiga_switch_stack:
  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
  ret
  .popsection
)");

namespace tiga::stand_in {

struct Module {
  Hooks* hooks;
  void (*run)(const bool* live, const void* table);
  std::size_t table_bytes;
};

namespace {

constexpr int warp_lanes = 32;
constexpr std::size_t stack_words = 1 << 16;

struct Lane {
  void* stack_pointer = nullptr;
  bool ended = false;
  unsigned waits_for = 0;
  int distance = 0;
  unsigned long long value = 0;
};

struct {
  const Module* module = nullptr;
  const bool* live = nullptr;
  const std::vector<char>* table = nullptr;
  int device = 0;
  std::array<Lane, warp_lanes> lanes;
  int lane = 0;
  void* scheduler = nullptr;
} running;

alignas(16) std::array<std::array<void*, stack_words>, warp_lanes> stacks;

void yield() {
  tiga_switch_stack(&running.lanes[running.lane].stack_pointer, running.scheduler);
}

void run_lane() {
  running.module->run(running.live, running.table->data());
  running.lanes[running.lane].ended = true;
  yield();
}

unsigned long long meet(unsigned mask, unsigned long long value, int distance) {
  require((mask >> running.lane & mask >> (running.lane ^ distance) & 1) != 0,
          "a shuffle's mask has both of its lanes");
  Lane& lane = running.lanes[running.lane];
  lane.waits_for = mask;
  lane.value = value;
  lane.distance = distance;
  yield();
  return lane.value;
}

void check_access(const void* address, std::size_t size) {
  const auto is_within = [&](const void* begin, std::size_t bytes) {
    return static_cast<std::size_t>(static_cast<const char*>(address) -
                                    static_cast<const char*>(begin)) < bytes;
  };
  // A kernel's shared memory and its hooks are all the data that its library has.
  constexpr std::size_t most_static_bytes = 50 << 10;
  const char* statics = reinterpret_cast<const char*>(running.module->hooks) - most_static_bytes;
  if (is_device_memory(address) || !(is_within(&stacks[running.lane], sizeof stacks[0]) ||
                                     is_within(statics, 2 * most_static_bytes) ||
                                     is_within(running.table->data(), running.table->size()))) {
    require_allocated(address, size, running.device);
  }
}

/// Lets the lanes of `mask` go on if all of them have come.
void try_to_release(unsigned mask) {
  std::array<unsigned long long, warp_lanes> values{};
  for (int lane = 0; lane < warp_lanes; ++lane) {
    if ((mask >> lane & 1) != 0 && running.lanes[lane].waits_for != mask) {
      return;
    }
    values[lane] = running.lanes[lane].value;
  }
  for (int lane = 0; lane < warp_lanes; ++lane) {
    if (Lane& met = running.lanes[lane]; (mask >> lane & 1) != 0) {
      met.value = values[lane ^ met.distance];
      met.waits_for = 0;
    }
  }
}

void run_warp(unsigned first_thread, bool backward) {
  for (int lane = 0; lane < warp_lanes; ++lane) {
    stacks[lane][stack_words - 2] = reinterpret_cast<void*>(run_lane);
    running.lanes[lane] = {static_cast<void*>(&stacks[lane][stack_words - 8])};
  }
  for (bool moved = true; std::exchange(moved, false);) {
    for (int turn = 0; turn < warp_lanes; ++turn) {
      running.lane = backward ? warp_lanes - 1 - turn : turn;
      if (const Lane& lane = running.lanes[running.lane]; !lane.ended && lane.waits_for == 0) {
        running.module->hooks->thread.x = first_thread + running.lane;
        tiga_switch_stack(&running.scheduler, lane.stack_pointer);
        moved = true;
      }
    }
    for (const Lane& lane : running.lanes) {
      if (lane.waits_for != 0) {
        try_to_release(lane.waits_for);
      }
    }
  }
  require(std::ranges::all_of(running.lanes, &Lane::ended), "all lanes of a mask reach a shuffle");
}

} // namespace

const Module* load_module(const void* image) {
  std::uint64_t size = 0;
  std::memcpy(&size, image, sizeof size);
  const std::filesystem::path path = new_path("module");
  std::ofstream(path, std::ios::binary).write(static_cast<const char*>(image) + sizeof size, size);
  void* library = dlopen(path.c_str(), RTLD_NOW);
  require(library != nullptr, library == nullptr ? dlerror() : "");
  std::filesystem::remove(path);
  const auto* module = new Module{static_cast<Hooks*>(dlsym(library, "hooks")),
                                  reinterpret_cast<decltype(Module::run)>(dlsym(library, "run")),
                                  *static_cast<const std::size_t*>(dlsym(library, "table_bytes"))};
  *module->hooks = {{}, {}, {}, meet, check_access, require};
  return module;
}

Work launch_of(const Module& module, unsigned blocks, unsigned threads, void** parameters,
               int device) {
  const char* table = static_cast<const char*>(parameters[1]);
  return [=, &module, live = *static_cast<const bool**>(parameters[0]),
          words = std::vector(table, table + module.table_bytes)] {
    running = {&module, live, &words, device, {}};
    module.hooks->blocks.x = blocks;
    // From the last block to the first, since a kernel may count on no order.
    for (unsigned block = blocks; block-- > 0;) {
      module.hooks->block.x = block;
      for (unsigned first = 0; first < threads; first += warp_lanes) {
        run_warp(first, (block + (first / warp_lanes)) % 2 == 1);
      }
    }
    return true;
  };
}

} // namespace tiga::stand_in
