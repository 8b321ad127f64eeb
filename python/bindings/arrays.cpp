// The class Array, and the conversion of Python's arrays and numbers.

#include <array>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "device/memory.hpp"
#include "python/bindings/bindings.hpp"
#include "python/bindings/dlpack.hpp"

namespace tiga::python {
namespace {

/// An element type in the struct module's notation.
struct Format {
  std::string_view letters;
  DType dtype;
  bool is_complex = false;
};

constexpr auto formats = std::to_array<Format>({{"f", DType::float32},
                                                {"d", DType::float64},
                                                {"l", DType::int64},
                                                {"q", DType::int64},
                                                {"i", DType::int32},
                                                {"?", DType::boolean},
                                                {"e", DType::float16},
                                                {"Zf", DType::float32, true},
                                                {"Zd", DType::float64, true}});

Strided from_buffer(py::handle value) {
  const std::shared_ptr<py::buffer_info> info(
      new py::buffer_info(py::reinterpret_borrow<py::buffer>(value).request()),
      [](py::buffer_info* done) { release_in_python([&] { delete done; }); });
  const std::string_view letters =
      std::string_view(info->format).substr(info->format.starts_with('=') ? 1 : 0);
  const auto* format = std::ranges::find(formats, letters, &Format::letters);
  if (format != formats.end()) {
    Strided array{{info, static_cast<std::byte*>(info->ptr)},
                  format->dtype,
                  format->is_complex,
                  info->readonly,
                  info->shape,
                  info->strides};
    if (array.element_bytes() == info->itemsize) {
      return array;
    }
  }
  throw py::type_error(fmt::format("Tiga has no dtype for the format {}", excerpt(info->format)));
}

py::buffer_info to_buffer(const Strided& array) {
  if (array.device != Device()) {
    throw py::buffer_error(array.device.is_gpu() ? "the array is on a GPU"
                                                 : "the array is on disk");
  }
  for (const Format& format : formats) {
    if (format.dtype == array.dtype && format.is_complex == array.is_complex) {
      return {array.first.get(),       array.element_bytes(), std::string(format.letters),
              std::ssize(array.shape), array.shape,           array.strides,
              array.read_only};
    }
  }
  throw py::buffer_error("bfloat16 has no buffer format");
}

/// The Python type of an element that is a `T`.
template <class T> using Number = std::conditional_t<std::is_integral_v<T>, T, double>;

Strided from_numbers(const std::string& dtype, bool is_complex, Shape shape,
                     const std::optional<py::list>& numbers, GpuNumber gpu) {
  if (is_complex) {
    shape.push_back(2);
  }
  const std::size_t bytes = element_count(shape) * size_of(to_dtype(dtype));
  const BudgetScope scope(Job::budget.get());
  if (gpu && !numbers) {
    return Strided::of({to_dtype(dtype), shape, device::passing_buffer(to_device(gpu), bytes)},
                       is_complex);
  }
  check_memory(bytes, "a tensor");
  const Tensor tensor(to_dtype(dtype), shape,
                      charged(Tier::ram, bytes, [&] { return Buffer::allocate(bytes); }));
  with_type(tensor.dtype(), [&]<class T> {
    const std::span<T> values = tensor.values<T>();
    for (std::size_t index = 0; numbers && index < values.size(); ++index) {
      values[index] = static_cast<T>((*numbers)[index].cast<Number<T>>());
    }
  });
  return Strided::of(tensor.to(to_device(gpu)), is_complex);
}

py::list to_numbers(const Strided& array) {
  const Tensor tensor = result_in_runtime([&](Runtime&) { return array.tensor().to({}); });
  py::list numbers;
  with_type(tensor.dtype(), [&]<class T> {
    for (const T value : tensor.values<T>()) {
      numbers.append(static_cast<Number<T>>(value));
    }
  });
  return numbers;
}

} // namespace

DType to_dtype(const std::string& name) {
  const std::optional<DType> dtype = dtype_named(name);
  if (!dtype) {
    reject("there is no dtype {}", excerpt(name));
  }
  return *dtype;
}

Strided to_strided(py::handle value) {
  if (PyCapsule_CheckExact(value.ptr())) {
    return from_capsule(value);
  }
  if (PyFloat_CheckExact(value.ptr())) {
    return Strided::of(Tensor::scalar(value.cast<double>()));
  }
  if (PyBool_Check(value.ptr())) {
    return Strided::of(Tensor::scalar(value.cast<bool>()));
  }
  if (PyLong_CheckExact(value.ptr())) {
    return Strided::of(Tensor::scalar(value.cast<std::int64_t>()));
  }
  return py::isinstance<Strided>(value) ? value.cast<Strided>() : from_buffer(value);
}

void bind_arrays(py::module_& module) {
  bind_class<Strided>(module, "Array", py::buffer_protocol())
      .def_static("view", to_strided)
      .def_static("of", from_numbers)
      .def_buffer(to_buffer)
      .def_property_readonly("part_dtype",
                             [](const Strided& array) { return name_of(array.dtype); })
      .def_readonly("is_complex", &Strided::is_complex)
      .def_readonly("shape", &Strided::shape)
      .def_readonly("byte_strides", &Strided::strides)
      .def_property_readonly("gpu",
                             [](const Strided& array) {
                               const Device device = array.logical_device();
                               return device.is_gpu() ? GpuNumber(device.ordinal) : std::nullopt;
                             })
      .def("to",
           [](const Strided& array, GpuNumber gpu) {
             return result_in_runtime([&](Runtime&) { return array.to(to_device(gpu)); });
           })
      .def_property_readonly("on_disk", [](const Strided& array) { return array.device.is_disk(); })
      .def("is_contiguous", &Strided::is_contiguous)
      .def("numbers", to_numbers)
      .def("capsule", to_capsule)
      .def("row", &Strided::row)
      .def("permuted", &Strided::permuted)
      .def("broadcast", &Strided::broadcast)
      .def("reshaped",
           [](const Strided& array, const Shape& shape) {
             return result_in_runtime([&](Runtime&) { return array.reshaped(shape); });
           })
      .def("copy", [](const Strided& array) {
        return Strided::of(result_in_runtime([&](Runtime&) { return array.copy(); }),
                           array.is_complex);
      });
}

} // namespace tiga::python
