// Runs a kernel one warp at a time, up to each barrier of its block. Each lane has a stack of its
// own.

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <span>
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
constexpr int most_threads = 128;
constexpr std::size_t stack_words = 1 << 16;

struct Lane {
  void* stack_pointer = nullptr;
  bool ended = false;
  bool waits_for_block = false;
  unsigned waits_for = 0;
  int distance = 0;
  unsigned long long value = 0;
};

struct {
  const Module* module = nullptr;
  const bool* live = nullptr;
  const std::vector<char>* table = nullptr;
  int device = 0;
  std::array<Lane, most_threads> lanes;
  std::span<char> shared = {};
  int lane = 0;
  void* scheduler = nullptr;
} running;

alignas(16) std::array<std::array<void*, stack_words>, most_threads> stacks;

void yield() {
  tiga_switch_stack(&running.lanes[running.lane].stack_pointer, running.scheduler);
}

void run_lane() {
  running.module->run(running.live, running.table->data());
  running.lanes[running.lane].ended = true;
  yield();
}

unsigned long long meet(unsigned mask, unsigned long long value, int distance) {
  const int own = running.lane % warp_lanes;
  require(mask == 0 || (mask >> own & mask >> (own ^ distance) & 1) != 0,
          "a shuffle's mask has both of its lanes");
  Lane& lane = running.lanes[running.lane];
  lane.waits_for = mask;
  lane.waits_for_block = mask == 0;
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
  // A kernel's static shared memory and its hooks are all the data that its library has.
  constexpr std::size_t most_static_bytes = 50 << 10;
  const char* statics = reinterpret_cast<const char*>(running.module->hooks) - most_static_bytes;
  if (is_device_memory(address) || !(is_within(&stacks[running.lane], sizeof stacks[0]) ||
                                     is_within(statics, 2 * most_static_bytes) ||
                                     is_within(running.shared.data(), running.shared.size()) ||
                                     is_within(running.table->data(), running.table->size()))) {
    require_allocated(address, size, running.device);
  }
}

/// Lets the lanes of `mask` go on if all of them have come.
void try_to_release(std::span<Lane> warp, unsigned mask) {
  std::array<unsigned long long, warp_lanes> values{};
  for (int lane = 0; lane < warp_lanes; ++lane) {
    if ((mask >> lane & 1) != 0 && warp[lane].waits_for != mask) {
      return;
    }
    values[lane] = warp[lane].value;
  }
  for (int lane = 0; lane < warp_lanes; ++lane) {
    if (Lane& met = warp[lane]; (mask >> lane & 1) != 0) {
      met.value = values[lane ^ met.distance];
      met.waits_for = 0;
    }
  }
}

void run_warp(int first_thread, bool backward) {
  const std::span<Lane> warp = std::span(running.lanes).subspan(first_thread, warp_lanes);
  for (bool moved = true; std::exchange(moved, false);) {
    for (int turn = 0; turn < warp_lanes; ++turn) {
      running.lane = first_thread + (backward ? warp_lanes - 1 - turn : turn);
      if (const Lane& lane = running.lanes[running.lane];
          !lane.ended && lane.waits_for == 0 && !lane.waits_for_block) {
        running.module->hooks->thread.x = running.lane;
        tiga_switch_stack(&running.scheduler, lane.stack_pointer);
        moved = true;
      }
    }
    for (const Lane& lane : warp) {
      if (lane.waits_for != 0) {
        try_to_release(warp, lane.waits_for);
      }
    }
  }
}

void run_block(unsigned block, int threads) {
  const std::span<Lane> lanes = std::span(running.lanes).first(threads);
  for (int lane = 0; lane < threads; ++lane) {
    stacks[lane][stack_words - 2] = reinterpret_cast<void*>(run_lane);
    lanes[lane] = {static_cast<void*>(&stacks[lane][stack_words - 8])};
  }
  for (bool goes_on = true; goes_on;) {
    for (int first = 0; first < threads; first += warp_lanes) {
      run_warp(block % 2 == 0 ? first : threads - warp_lanes - first,
               (block + (first / warp_lanes)) % 2 == 1);
    }
    goes_on = std::ranges::all_of(lanes, &Lane::waits_for_block);
    std::ranges::for_each(lanes, [](Lane& lane) { lane.waits_for_block = false; });
  }
  require(std::ranges::all_of(lanes, &Lane::ended), "all lanes reach a shuffle or a barrier");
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
  *module->hooks = {{}, {}, {}, nullptr, meet, check_access, require};
  return module;
}

Work launch_of(const Module& module, unsigned blocks, unsigned threads, unsigned shared_bytes,
               void** parameters, int device) {
  const char* table = static_cast<const char*>(parameters[1]);
  return [=, &module, live = *static_cast<const bool**>(parameters[0]),
          words = std::vector(table, table + module.table_bytes)] {
    std::vector<char> shared(shared_bytes);
    running = {&module, live, &words, device, {}, shared};
    module.hooks->dynamic_shared = shared.data();
    module.hooks->blocks.x = blocks;
    // From the last block to the first, since a kernel may count on no order.
    for (unsigned block = blocks; block-- > 0;) {
      module.hooks->block.x = block;
      std::ranges::fill(shared, -1); // NaN
      run_block(block, static_cast<int>(threads));
    }
    return true;
  };
}

} // namespace tiga::stand_in
