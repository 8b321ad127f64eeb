#include "storage/array_file.hpp"

#include "base/module.hpp"

namespace tiga::storage {

const Hdf5& Hdf5::load() {
  return *reinterpret_cast<decltype(&tiga_hdf5)>(module_symbol("hdf5", "tiga_hdf5", "HDF5"))();
}

} // namespace tiga::storage
