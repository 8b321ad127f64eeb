#pragma once

// What the files of the module `tiga._core` share. Its classes are bound with py::classh, which
// refuses an object that was made without its constructor.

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

void bind_arrays(py::module_& module);
void bind_programs(py::module_& module);
void bind_graphs(py::module_& module);

} // namespace tiga::python
