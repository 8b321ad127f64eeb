#pragma once

// What the files of the module `tiga._core` share.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "base/function_ref.hpp"
#include "python/bindings/strided.hpp"
#include "tiga/runtime.hpp"

namespace tiga::python {

namespace py = pybind11;

/// Runs `body` without the GIL, on the process's runtime, which one thread has at a time. It must
/// not drop the last reference to memory that Python owns.
void in_runtime(FunctionRef<void(Runtime&)> body);

template <class Body> auto result_in_runtime(Body body) {
  std::optional<std::invoke_result_t<Body, Runtime&>> result;
  in_runtime([&](Runtime& runtime) { result.emplace(body(runtime)); });
  return std::move(result).value(); // NOLINT(bugprone-unchecked-optional-access)
}

/// Runs `release` with the GIL, from any thread. Once the interpreter is gone it does nothing.
void release_in_python(FunctionRef<void()> release);

/// Views an Array, a DLPack capsule or a buffer, or copies a number.
Strided to_strided(py::handle value);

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
void bind_programs(py::module_& module);
void bind_graphs(py::module_& module);

} // namespace tiga::python
