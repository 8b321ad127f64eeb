#include <atomic>
#include <cstring>
#include <mutex>

#include <pthread.h>

#include "api/state.hpp"
#include "python/bindings/bindings.hpp"

namespace tiga::python {
namespace {

std::mutex runtime_mutex;
std::atomic<int> chosen_threads = 0;

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Error& error) {
    // A message can quote bytes of a file.
    const auto message = py::reinterpret_steal<py::object>(
        PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "backslashreplace"));
    PyErr_SetObject(error.kind() == ErrorKind::input ? PyExc_ValueError : PyExc_RuntimeError,
                    message.ptr());
  }
}

} // namespace

void in_runtime(FunctionRef<void(Runtime&)> body) {
  const py::gil_scoped_release unlocked;
  const std::scoped_lock lock(runtime_mutex);
  // It is never destroyed, since Python frees graphs while the process exits.
  static auto* const runtime = new Runtime({.transport = "local"});
  // Torch sets its number of threads through OpenMP.
  const int threads = chosen_threads > 0 ? chosen_threads.load() : openmp_threads();
  runtime->state()->threads = threads;
  const ThreadScope scope(threads);
  body(*runtime);
}

void release_in_python(FunctionRef<void()> release) {
  if (Py_IsInitialized() != 0) {
    const PyGILState_STATE state = PyGILState_Ensure();
    release();
    PyGILState_Release(state);
  }
}

} // namespace tiga::python

PYBIND11_MODULE(_core, module) {
  using namespace tiga::python;
  const auto unlock = [] { runtime_mutex.unlock(); };
  pthread_atfork([] { runtime_mutex.lock(); }, unlock, unlock);
  py::register_local_exception_translator(translate);
  module.attr("version") = TIGA_VERSION;
  module.def("set_threads", [](int threads) { chosen_threads = threads; });
  bind_arrays(module);
  bind_programs(module);
  bind_graphs(module);
}
