#pragma once

// Arrays as DLPack capsules. These need the GIL, and a Python error comes as an exception.

#include <pybind11/pybind11.h>

#include "python/bindings/strided.hpp"

namespace tiga::python {

/// Takes over what an unused capsule of either form holds, and marks the capsule as used.
Strided from_capsule(pybind11::handle capsule);

/// The legacy form cannot say that an array is read-only, so it gets a copy of one that is.
pybind11::object to_capsule(Strided array, bool versioned);

} // namespace tiga::python
