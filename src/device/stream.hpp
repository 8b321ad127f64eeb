#pragma once

#include "base/function_ref.hpp"
#include "device/driver.hpp"

namespace tiga::device {

/// Makes a GPU's context this thread's while it lives. Threads such as Torch's backward one may
/// have none of their own.
class Context {
public:
  explicit Context(Device device);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// The stream for this thread's next work: its StreamScope's, or else the default one.
  /// It waits for all that Tiga has queued on the GPU's other streams.
  Handle stream() const;

private:
  Device device_;
  Handle outer_;
};

/// Owns one of the driver's objects.
using Owned = std::shared_ptr<void>;

/// Runs `release` in a GPU's context, and never throws: a broken context has no more to free.
void release_on(Device device, FunctionRef<void(const Context&)> release) noexcept;

/// Puts `stream` after Tiga's work so far, and Tiga's later work after what that stream has.
void meet(Device device, Handle stream);

/// A stream that runs beside all others, and whose kernels go before theirs.
Owned side_stream(Device device);

/// A point in a stream.
class Event {
public:
  explicit Event(Device device);

  /// Moves it to the present end of `stream`, or of this thread's.
  void record(Handle stream) const;
  void record() const;

  /// Makes later work on `stream`, or on this thread's, wait for it. The host does not.
  void precede(Handle stream) const;
  void precede() const;

  bool reached() const;

private:
  Device device_;
  Owned event_;
};

/// Waits for this thread's stream. On the host there is nothing to wait for.
void finish(Device device);

/// Launches that were recorded once as a CUDA graph, and are then queued by one call.
class Recording {
public:
  /// Nothing that `launches` queues runs yet. It must not allocate, or wait for the GPU.
  Recording(Device device, FunctionRef<void()> launches);

  void play() const;

private:
  Device device_;
  Owned instance_;
};

} // namespace tiga::device
