#include <cstring>

#include <pthread.h>

#include "python/bindings/bindings.hpp"

namespace tiga::python {
namespace {

/// By PeerFault. They are never freed.
std::array<PyObject*, 3> failure_types{};

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Error& error) {
    // A message can quote bytes of a file.
    const auto message = py::reinterpret_steal<py::object>(
        PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "backslashreplace"));
    PyErr_SetObject(error.kind() == ErrorKind::input ? PyExc_ValueError
                    : error.kind() == ErrorKind::budget
                        ? PyExc_MemoryError
                        : failure_types.at(static_cast<std::size_t>(error.peer_fault())),
                    message.ptr());
  }
}

/// The thread that has the job may need the GIL to finish, for Torch's allocator.
void lock_for_fork() {
  std::mutex& mutex = Job::local().mutex();
  if (mutex.try_lock()) {
    return;
  }
  std::optional<py::gil_scoped_release> unlocked;
  if (PyGILState_Check() != 0) {
    unlocked.emplace();
  }
  mutex.lock();
}

PyObject* add_failure_type(py::module_& module, const std::string& name, py::handle base) {
  const py::tuple bases = py::make_tuple(base, py::handle(PyExc_RuntimeError));
  PyObject* type = PyErr_NewException(("tiga._core." + name).c_str(), bases.ptr(), nullptr);
  module.attr(name.c_str()) = py::handle(type);
  return type;
}

} // namespace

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
  Job::local();
  const auto unlock = [] { Job::local().mutex().unlock(); };
  pthread_atfork(lock_for_fork, unlock, unlock);
  failure_types = {PyExc_RuntimeError, add_failure_type(module, "PeerSilent", PyExc_TimeoutError),
                   add_failure_type(module, "PeerLost", PyExc_ConnectionError)};
  py::register_local_exception_translator(translate);
  module.attr("version") = TIGA_VERSION;
  module.def("set_threads", [](int threads) { Job::chosen_threads = threads; });
  bind_arrays(module);
  bind_devices(module);
  bind_programs(module);
  bind_jobs(module);
  bind_graphs(module);
  bind_pairs(module);
  bind_shares(module);
  bind_storage(module);
}
