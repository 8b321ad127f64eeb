// The real NVRTC compiles each kernel, and a host compiler makes what runs in place of its cubin.
// The file "kernels" gets a line for each: its cubin's size, and ptxas's report.

#include <algorithm>
#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <nvrtc.h>

#include "device/nvrtc.hpp"
#include "tests/cuda/stand_in/machine.hpp"

struct _nvrtcProgram { // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
  std::string source;
  void* real = nullptr;
  std::string image = {};
};

namespace {

using namespace tiga::stand_in;

const tiga::device::Nvrtc& real() {
  static const tiga::device::Nvrtc loaded{
      {"", {"libnvrtc.so.13", "libnvrtc.so.12"}, "the stand-in needs the real one"}};
  return loaded;
}

nvrtcResult result(int status) {
  return static_cast<nvrtcResult>(status);
}

void note_in_log(nvrtcProgram program) {
  std::size_t size = 0;
  real().log_size(program->real, &size);
  std::string report(size, '\0');
  real().log(program->real, report.data());
  std::erase(report, '\0');
  std::ranges::replace(report, '\n', ' ');
  real().cubin_size(program->real, &size);
  std::ofstream(folder() / "kernels", std::ios::app) << fmt::format("{} {}\n", size, report);
}

std::string compiled_for_host(std::string source) {
  constexpr std::string_view declared = "extern __shared__ uint4 dynamic[];";
  if (const std::size_t place = source.find(declared); place != std::string::npos) {
    source.replace(place, declared.size(), "void* const dynamic = hooks.dynamic_shared;");
  }
  const std::filesystem::path library = new_path("kernel");
  const std::string command = fmt::format(
      "g++ -std=c++17 -O1 -w -shared -fPIC -fno-strict-aliasing -ffp-contract=off -fno-exceptions "
      "-fsanitize=kernel-address,alignment --param asan-stack=0 --param asan-globals=0 "
      "--param asan-instrumentation-with-call-threshold=0 -pipe -nostdlib -include '{}' "
      "-x c++ - -x none -lm -lgcc -o '{}'",
      TIGA_INTRINSICS, library.string());
  FILE* compiler = popen(command.c_str(), "w");
  std::fputs(source.c_str(), compiler);
  std::fputs(R"(extern "C" const unsigned long table_bytes = sizeof(Table);
      extern "C" UNCHECKED void run(const bool* live, const Table* table) { kernel(live, *table); })",
             compiler);
  require(pclose(compiler) == 0, "a kernel is C++ that the host can compile too");
  const std::uint64_t size = std::filesystem::file_size(library);
  std::ostringstream image;
  image.write(reinterpret_cast<const char*>(&size), sizeof size) << std::ifstream(library).rdbuf();
  std::filesystem::remove(library);
  return image.str();
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

/// No real one has this version, so the cache never mixes up what they made.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int headers, const char* const* texts, const char* const* names) {
  *program = new _nvrtcProgram{source};
  return result(real().create(&(*program)->real, source, name, headers, texts, names));
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  const std::unique_ptr<_nvrtcProgram> done(*program);
  return result(real().destroy(&done->real));
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* given) {
  std::vector<const char*> options(given, given + count);
  options.push_back("--ptxas-options=-v");
  return result(real().compile(program->real, count + 1, options.data()));
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return result(real().log_size(program->real, size));
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return result(real().log(program->real, log));
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return result(real().ptx_size(program->real, size));
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) {
  return result(real().ptx(program->real, ptx));
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  note_in_log(program);
  program->image = compiled_for_host(program->source);
  *size = program->image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  program->image.copy(cubin, program->image.size());
  return NVRTC_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
