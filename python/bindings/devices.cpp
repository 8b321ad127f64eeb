// GPUs, and the streams and memory that Tiga shares with other libraries.

#include "api/connect.hpp"
#include "device/memory.hpp"
#include "device/stream.hpp"
#include "python/bindings/bindings.hpp"

namespace tiga::python {
namespace {

void* to_stream(std::uintptr_t number) {
  return std::bit_cast<void*>(number);
}

/// `allocate` takes a size, and gives a DLPack capsule of so many bytes.
py::object on_stream(int gpu, std::uintptr_t stream, py::handle allocate, py::handle function) {
  const StreamScope scope(Device::cuda(gpu), to_stream(stream), [allocate](std::size_t size) {
    const py::gil_scoped_acquire locked;
    return to_strided(allocate(size)).first;
  });
  return function();
}

Strided shared_with(Strided array, std::uintptr_t stream) {
  array.first = device::shared_with(array.device, to_stream(stream), array.first);
  return array;
}

} // namespace

void bind_devices(py::module_& module) {
  module.def("add_wheel_folder", device::add_wheel_folder);
  module.def("describe_gpu", [](int ordinal) {
    const device::Gpu& gpu = device::gpu(Device::cuda(ordinal));
    return std::tuple(gpu.name, gpu.major, gpu.minor, gpu.warp_size);
  });
  module.def("finish_gpu", [](int ordinal) {
    const py::gil_scoped_release unlocked;
    device::finish(Device::cuda(ordinal));
  });
  module.def("meet_stream", [](int gpu, std::uintptr_t stream) {
    device::meet(Device::cuda(gpu), to_stream(stream));
  });
  module.def("on_stream", on_stream);
  module.def("shared_with", shared_with);
  module.def("describe_nccl", [](const std::string& path) {
    const auto library = api::load_nccl(path);
    return std::pair(library->path(), library->version());
  });
  module.def("new_nccl_id",
             [](const std::string& path) { return py::bytes(api::load_nccl(path)->new_id()); });
}

} // namespace tiga::python
