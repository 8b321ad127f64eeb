#include "device/stream.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "base/fail.hpp"

namespace tiga {
namespace {

using device::check;
using device::driver;
using device::Handle;

thread_local const StreamScope* innermost_scope = nullptr;
thread_local Handle pushed_context = nullptr;

/// Tiga's work on a GPU is one chain, so that a graph's tables and a plan's buffers can serve any
/// stream. As long as one stream has all of it, that costs no call to the driver.
struct Chain {
  Handle stream = nullptr; ///< It has the last work.
  Handle end = nullptr;    ///< An event.
  bool end_is_recorded = false;

  void record_end() {
    if (end == nullptr) {
      check(driver().create_event(&end, device::Driver::untimed_event), "create an event");
    }
    if (!std::exchange(end_is_recorded, true)) {
      check(driver().record_event(end, stream), "record an event");
    }
  }
};

void with_chain(Device device, FunctionRef<void(Chain&)> use) {
  static std::mutex mutex;
  static auto& chains = *new std::map<int, Chain>();
  const std::scoped_lock lock(mutex);
  use(chains[device.ordinal]);
}

/// What such a stream is given runs later, so it can have no tie to events from outside.
bool is_recording(Handle stream) {
  int status = 0;
  if (stream != nullptr) {
    check(driver().is_capturing(stream, &status), "inspect a stream");
  }
  return status != 0;
}

device::Owned owned(Device device, Handle handle, device::Driver::Call<Handle> destroy) {
  return {handle, [device, destroy](Handle done) {
            device::release_on(device, [&](const device::Context&) { destroy(done); });
          }};
}

} // namespace

StreamScope::StreamScope(Device device, void* stream, Allocator allocator)
    : device_(device), stream_(stream), allocator_(std::move(allocator)),
      outer_(std::exchange(innermost_scope, this)) {}

StreamScope::~StreamScope() {
  innermost_scope = outer_;
  if (stream_ != nullptr) { // which its owner may destroy now
    device::release_on(device_, [&](const device::Context&) {
      with_chain(device_, [&](Chain& chain) {
        if (chain.stream == stream_ && !is_recording(stream_)) {
          chain.record_end();
        }
      });
    });
  }
}

const StreamScope* StreamScope::current(Device device) {
  const StreamScope* scope = innermost_scope;
  while (scope != nullptr && scope->device_ != device) {
    scope = scope->outer_;
  }
  return scope;
}

namespace device {

Context::Context(Device device) : device_(device), outer_(pushed_context) {
  if (Handle context = gpu(device).context; context != outer_) {
    check(driver().push_context(context), "enter a CUDA context");
    pushed_context = context;
  }
}

Context::~Context() {
  if (Handle popped = std::exchange(pushed_context, outer_); popped != outer_) {
    driver().pop_context(&popped);
  }
}

Handle Context::stream() const {
  const StreamScope* scope = StreamScope::current(device_);
  Handle stream = scope == nullptr ? nullptr : scope->stream();
  with_chain(device_, [&](Chain& chain) {
    // A recorded end may be that of an earlier stream with the same handle.
    if (chain.stream != stream || chain.end_is_recorded) {
      if (is_recording(stream)) {
        return;
      }
      chain.record_end();
      check(driver().wait_for_event(stream, chain.end, 0), "order two streams");
    }
    chain.stream = stream;
    chain.end_is_recorded = false;
  });
  return stream;
}

void release_on(Device device, FunctionRef<void(const Context&)> release) noexcept {
  try {
    release(Context(device));
  } catch (...) {
    return;
  }
}

void meet(Device device, Handle stream) {
  const Context context(device);
  const StreamScope scope(device, stream);
  context.stream();
}

Owned side_stream(Device device) {
  const Context context(device);
  int lowest = 0;
  int highest = 0;
  check(driver().get_priorities(&lowest, &highest), "create a stream");
  Handle stream = nullptr;
  check(driver().create_stream(&stream, Driver::non_blocking_stream, highest), "create a stream");
  return owned(device, stream, driver().destroy_stream);
}

Event::Event(Device device) : device_(device) {
  const Context context(device);
  Handle event = nullptr;
  check(driver().create_event(&event, Driver::untimed_event), "create an event");
  event_ = owned(device, event, driver().destroy_event);
}

void Event::record(Handle stream) const {
  const Context context(device_);
  check(driver().record_event(event_.get(), stream), "record an event");
}

void Event::record() const {
  record(Context(device_).stream());
}

void Event::precede(Handle stream) const {
  const Context context(device_);
  check(driver().wait_for_event(stream, event_.get(), 0), "order two streams");
}

void Event::precede() const {
  precede(Context(device_).stream());
}

bool Event::reached() const {
  const Context context(device_);
  const Driver::Status status = driver().query_event(event_.get());
  if (status != Driver::Status::not_ready) {
    check(status, "finish the GPU's work");
  }
  return status == Driver::Status::success;
}

void finish(Device device) {
  if (device.is_gpu()) {
    const Context context(device);
    check(driver().finish_stream(context.stream()), "finish the GPU's work");
  }
}

Recording::Recording(Device device, FunctionRef<void()> launches) : device_(device) {
  const Context context(device);
  const Driver& cuda = driver();
  constexpr std::string_view action = "record a CUDA graph";
  const Owned stream = side_stream(device); // the default one cannot record
  const StreamScope scope(device, stream.get());
  check(cuda.begin_capture(stream.get(), Driver::relaxed_capture), action);
  Handle graph = nullptr;
  try {
    launches();
  } catch (...) {
    cuda.end_capture(stream.get(), &graph);
    cuda.destroy_graph(graph);
    throw;
  }
  check(cuda.end_capture(stream.get(), &graph), action);
  const Owned recorded = owned(device, graph, cuda.destroy_graph);
  Handle instance = nullptr;
  check(cuda.instantiate(&instance, graph, 0), action);
  instance_ = owned(device, instance, cuda.destroy_instance);
}

void Recording::play() const {
  const Context context(device_);
  check(driver().launch_graph(instance_.get(), context.stream()), "launch a CUDA graph");
}

} // namespace device
} // namespace tiga
