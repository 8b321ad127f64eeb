#include "device/nvrtc.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/code_cache.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/host.hpp"

namespace tiga::device {
namespace {

/// A driver runs the cubins of its own major version, and of earlier ones.
Library find_nvrtc() {
  constexpr int oldest = 12;
  const int newest = driver_version() / 1000;
  if (newest < oldest) {
    fail("the driver is for CUDA {}, but Tiga needs {} or later", newest, oldest);
  }
  std::vector<std::string> names;
  for (int major = newest; major >= oldest; --major) {
    names.push_back(fmt::format("libnvrtc.so.{}", major));
  }
  return {variable("TIGA_NVRTC_LIBRARY"), names,
          "install the CUDA toolkit or the wheel nvidia-cuda-nvrtc, or set TIGA_NVRTC_LIBRARY"};
}

const Nvrtc& nvrtc() {
  static const Nvrtc loaded{find_nvrtc()};
  return loaded;
}

/// Products and sums round one by one, as they do on the CPU.
std::vector<std::string> options_for(const Gpu& target) {
  return {fmt::format("--gpu-architecture=sm_{}{}", target.major, target.minor), "--std=c++17",
          "--fmad=false", "--disable-warnings"};
}

std::string compiled(const std::string& source, const Gpu& target, bool as_ptx) {
  const Nvrtc& compiler = nvrtc();
  const auto require = [&](int status) {
    if (status != 0) {
      fail("{} failed with the status {}", compiler.from.path(), status);
    }
  };
  Handle program = nullptr;
  require(compiler.create(&program, source.c_str(), "tiga.cu", 0, nullptr, nullptr));
  const std::unique_ptr<Handle, Nvrtc::Call<Handle*>> owner(&program, compiler.destroy);
  const auto fetch = [&](Nvrtc::Call<Handle, std::size_t*> size_of,
                         Nvrtc::Call<Handle, char*> read) {
    std::size_t size = 0;
    require(size_of(program, &size));
    std::string bytes(size, '\0');
    require(read(program, bytes.data()));
    return bytes;
  };
  const std::vector<std::string> options = options_for(target);
  std::vector<const char*> pointers(options.size());
  std::ranges::transform(options, pointers.begin(), &std::string::c_str);
  if (compiler.compile(program, static_cast<int>(pointers.size()), pointers.data()) != 0) {
    fail("{} cannot compile a kernel for the {}: {}", compiler.from.path(), target.name,
         fetch(compiler.log_size, compiler.log).c_str());
  }
  return as_ptx ? fetch(compiler.ptx_size, compiler.ptx)
                : fetch(compiler.cubin_size, compiler.cubin);
}

} // namespace

std::string cubin_of(const std::string& source, const Gpu& target) {
  int major = 0;
  int minor = 0;
  nvrtc().version(&major, &minor);
  const std::string name = "cubin_" + content_name(fmt::format("{}.{} {} {}", major, minor,
                                                               options_for(target), source));
  const CodeCache cache;
  std::optional<std::string> cubin = cache.find(name);
  if (!cubin) {
    cubin = compiled(source, target, false);
    cache.keep(name, *cubin);
  }
  return *cubin;
}

std::string ptx_of(const std::string& source, const Gpu& target) {
  const std::string text = compiled(source, target, true);
  return text.substr(0, text.find('\0'));
}

} // namespace tiga::device
