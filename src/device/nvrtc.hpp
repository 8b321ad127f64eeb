#pragma once

#include "device/driver.hpp"

namespace tiga::device {

/// The part of NVRTC's interface that Tiga calls. A status of 0 is success.
struct Nvrtc {
  template <class... Args> using Call = int (*)(Args...);

  Library from;
  // clang-format off
  Call<int*, int*> version = from["nvrtcVersion"];
  Call<Handle*, const char*, const char*, int, const char* const*, const char* const*> create = from["nvrtcCreateProgram"];
  Call<Handle*> destroy = from["nvrtcDestroyProgram"];
  Call<Handle, int, const char* const*> compile = from["nvrtcCompileProgram"];
  Call<Handle, std::size_t*> log_size = from["nvrtcGetProgramLogSize"];
  Call<Handle, char*> log = from["nvrtcGetProgramLog"];
  Call<Handle, std::size_t*> cubin_size = from["nvrtcGetCUBINSize"];
  Call<Handle, char*> cubin = from["nvrtcGetCUBIN"];
  Call<Handle, std::size_t*> ptx_size = from["nvrtcGetPTXSize"];
  Call<Handle, char*> ptx = from["nvrtcGetPTX"];
  // clang-format on
};

/// Machine code for `target`. The disk cache is asked first. Any thread may call this.
std::string cubin_of(const std::string& source, const Gpu& target);

std::string ptx_of(const std::string& source, const Gpu& target);

} // namespace tiga::device
