#pragma once

// What the files of the module `tiga._core` share.

#include <mutex>

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "api/state.hpp"
#include "python/bindings/strided.hpp"

namespace tiga::python {

namespace py = pybind11;

/// A runtime that Python's threads use in turns.
class Job {
public:
  /// Takes the exception of a signal handler from a wait to the call that it ends.
  using Interruption = std::shared_ptr<std::exception_ptr>;

  Job(std::shared_ptr<api::RuntimeState> state, Interruption interruption);

  /// It never waits: a job that is still open fails for the other ranks.
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// The job of this process alone.
  static Job& local();

  /// Runs `body` without the GIL.
  void use(FunctionRef<void(Runtime&)> body);

  template <class Body> auto result_of(Body body) {
    std::optional<std::invoke_result_t<Body, Runtime&>> result;
    use([&](Runtime& runtime) { result.emplace(body(runtime)); });
    return std::move(result).value(); // NOLINT(bugprone-unchecked-optional-access)
  }

  const Runtime& runtime() const { return *runtime_; }
  std::mutex& mutex() { return mutex_; }

  /// What TIGA_CPU_THREADS says, or 0.
  static inline std::atomic<int> chosen_threads = 0;

  /// That of this thread's `tg.execution`, or null.
  static inline thread_local std::shared_ptr<Budget> budget;

private:
  std::unique_ptr<Runtime> runtime_;
  Interruption interruption_;
  std::mutex mutex_;
  int share_of_cores_;
  pid_t process_;
};

template <class Body> auto result_in_runtime(Body body) {
  return Job::local().result_of(body);
}

inline const partition::LocalGraph& local_part(const Graph& graph) {
  return graph.state()->prepared.local();
}

/// Runs `release` with the GIL, from any thread. Once the interpreter is gone it does nothing.
void release_in_python(FunctionRef<void()> release);

/// Views an Array, a DLPack capsule or a buffer, or copies a number.
Strided to_strided(py::handle value);

/// Python knows a device as the number of a GPU, or None.
using GpuNumber = std::optional<int>;

inline Device to_device(GpuNumber gpu) {
  return gpu ? Device::cuda(*gpu) : Device();
}

DType to_dtype(const std::string& name);

/// A class whose objects come from functions only. With a constructor, Python's `__new__` would
/// give an object that has not been constructed.
template <class T, class... Options>
py::class_<T> bind_class(py::module_& module, const char* name, const Options&... options) {
  const auto seal = [](PyHeapTypeObject* type) {
    type->ht_type.tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION;
  };
  return {module, name, py::custom_type_setup(seal), options...};
}

void bind_arrays(py::module_& module);
void bind_devices(py::module_& module);
void bind_programs(py::module_& module);
void bind_graphs(py::module_& module);
void bind_pairs(py::module_& module);
void bind_jobs(py::module_& module);
void bind_shares(py::module_& module);
void bind_storage(py::module_& module);

} // namespace tiga::python
