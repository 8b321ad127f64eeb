#include "python/bindings/dlpack.hpp"

#include <array>

#include "base/fail.hpp"
#include "python/bindings/bindings.hpp"

namespace tiga::python {
namespace {

// The binary interface of DLPack 1.

constexpr std::int32_t host = 1;
constexpr std::int32_t cuda = 2;
constexpr std::int32_t pinned_host = 3;
constexpr std::uint64_t read_only_flag = 1;

enum class TypeCode : std::uint8_t { integer = 0, real = 2, bfloat = 4, complex = 5, boolean = 6 };

struct Layout {
  void* data;
  std::int32_t device_type;
  std::int32_t device_ordinal;
  std::int32_t rank;
  TypeCode code;
  std::uint8_t bits;
  std::uint16_t lanes;
  std::int64_t* shape;
  std::int64_t* strides; // in elements; null if they are dense
  std::uint64_t byte_offset;
};

struct Legacy {
  static constexpr const char* name = "dltensor";
  static constexpr const char* used_name = "used_dltensor";

  Layout layout;
  void* context;
  void (*deleter)(Legacy*);
};

struct Versioned {
  static constexpr const char* name = "dltensor_versioned";
  static constexpr const char* used_name = "used_dltensor_versioned";

  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Layout layout;
};

TypeCode code_of(DType dtype, bool is_complex) {
  if (is_complex) {
    return TypeCode::complex;
  }
  if (is_floating(dtype)) {
    return dtype == DType::bfloat16 ? TypeCode::bfloat : TypeCode::real;
  }
  return dtype == DType::boolean ? TypeCode::boolean : TypeCode::integer;
}

void set_dtype(Strided& array, const Layout& layout) {
  array.is_complex = layout.code == TypeCode::complex;
  for (const DType dtype : {DType::float32, DType::float64, DType::int64, DType::int32,
                            DType::boolean, DType::float16, DType::bfloat16}) {
    array.dtype = dtype;
    const bool has_complex_form = dtype == DType::float32 || dtype == DType::float64;
    if (layout.code == code_of(dtype, array.is_complex && has_complex_form) &&
        layout.bits == 8 * array.element_bytes() && layout.lanes == 1) {
      return;
    }
  }
  throw py::type_error(fmt::format("Tiga has no dtype for DLPack's type {} of {} bits",
                                   static_cast<int>(layout.code), layout.bits));
}

template <class Managed> Strided take(py::handle capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::name));
  PyCapsule_SetName(capsule.ptr(), Managed::used_name);
  const std::shared_ptr<Managed> owner(managed, [](Managed* done) {
    if (done->deleter != nullptr) {
      release_in_python([&] { done->deleter(done); });
    }
  });
  Strided array;
  if constexpr (std::is_same_v<Managed, Versioned>) {
    if (managed->major != 1) {
      throw py::buffer_error(fmt::format("DLPack {} is not supported", managed->major));
    }
    array.read_only = (managed->flags & read_only_flag) != 0;
  }
  const Layout& layout = managed->layout;
  if (layout.device_type == cuda) {
    array.device = Device::cuda(layout.device_ordinal);
  } else if (layout.device_type != host && layout.device_type != pinned_host) {
    reject("an array is on DLPack's device type {}, but must be on the CPU or a CUDA GPU",
           layout.device_type);
  }
  set_dtype(array, layout);
  array.shape.assign(layout.shape, layout.shape + layout.rank);
  if (element_count(array.shape) > 0 && layout.data == nullptr) {
    reject("an array has elements, but no memory");
  }
  array.first = {owner, static_cast<std::byte*>(layout.data) + layout.byte_offset};
  array.set_dense_strides();
  for (int axis = 0; layout.strides != nullptr && axis < layout.rank; ++axis) {
    array.strides[axis] = layout.strides[axis] * array.element_bytes();
  }
  return array;
}

template <class Managed> py::object give(Strided array) {
  struct Exported {
    Managed managed;
    Strided array;
  };
  for (std::int64_t& stride : array.strides) {
    stride /= array.element_bytes();
  }
  auto* exported = new Exported{{}, std::move(array)};
  Strided& kept = exported->array;
  Managed& managed = exported->managed;
  managed.layout = {.data = kept.first.get(),
                    .device_type = kept.device.is_gpu() ? cuda : host,
                    .device_ordinal = kept.device.ordinal,
                    .rank = static_cast<std::int32_t>(kept.shape.size()),
                    .code = code_of(kept.dtype, kept.is_complex),
                    .bits = static_cast<std::uint8_t>(8 * kept.element_bytes()),
                    .lanes = 1,
                    .shape = kept.shape.data(),
                    .strides = kept.strides.data(),
                    .byte_offset = 0};
  managed.context = exported;
  managed.deleter = [](Managed* done) { delete static_cast<Exported*>(done->context); };
  if constexpr (std::is_same_v<Managed, Versioned>) {
    managed.flags = kept.read_only ? read_only_flag : 0;
  }
  const auto free_if_unused = [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Managed::name) != 0) {
      auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::name));
      unused->deleter(unused);
    }
  };
  return py::capsule(&managed, Managed::name, free_if_unused);
}

} // namespace

Strided from_capsule(py::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), Legacy::name) != 0) {
    return take<Legacy>(capsule);
  }
  if (PyCapsule_IsValid(capsule.ptr(), Versioned::name) == 0) {
    reject("the capsule is not DLPack's, or has been used already");
  }
  return take<Versioned>(capsule);
}

py::object to_capsule(Strided array, bool versioned) {
  if (versioned) {
    return give<Versioned>(std::move(array));
  }
  return give<Legacy>(array.read_only ? Strided::of(array.copy(), array.is_complex)
                                      : std::move(array));
}

} // namespace tiga::python
