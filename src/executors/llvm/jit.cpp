#include "executors/llvm/jit.hpp"

#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include "base/code_cache.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/module.hpp"
#include "executors/llvm/emitter.hpp"

namespace tiga::executors::llvm {
namespace {

/// The loop IR is vectorised and scheduled already, so these few passes do all that is left.
constexpr const char* pipeline =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg)";

template <class T> auto owned(T* handle, void (*dispose)(T*)) {
  return std::unique_ptr<T, void (*)(T*)>(handle, dispose);
}

std::string take_message(char* message) {
  return message == nullptr ? "" : owned(message, LLVMDisposeMessage).get();
}

void check(LLVMErrorRef error) {
  if (error != nullptr) {
    fail("LLVM failed: {}", owned(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get());
  }
}

struct Target {
  Target() {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    if (const char* chosen = std::getenv("TIGA_TARGET_CPU")) {
      const std::map<std::string_view, int> levels{
          {"x86-64-v2", 16}, {"x86-64-v3", 32}, {"x86-64-v4", 64}};
      const auto level = levels.find(chosen);
      if (level == levels.end() || level->second > vector_bytes || !triple.starts_with("x86_64")) {
        reject("TIGA_TARGET_CPU is {}, but must be x86-64-v2, -v3 or -v4, and one that this "
               "processor can run",
               excerpt(chosen));
      }
      cpu = chosen;
      features.clear();
      vector_bytes = level->second;
    }
  }

  int widest_vector() const {
    const auto has = [&](const char* feature) {
      return (features + ',').find(feature) != std::string::npos;
    };
    if (has("+avx512f,")) {
      return 64;
    }
    return has("+avx,") ? 32 : 16;
  }

  std::string triple = take_message(LLVMGetDefaultTargetTriple());
  std::string cpu = take_message(LLVMGetHostCPUName());
  std::string features = take_message(LLVMGetHostCPUFeatures());
  int vector_bytes = widest_vector();
};

const Target& host() {
  static const Target target;
  return target;
}

/// A function as an LLVM module.
struct Emitted {
  explicit Emitted(const kernels::LoopFunction& function)
      : kernel(emit(function, module.get(), host().vector_bytes)) {}

  std::string text() const { return take_message(LLVMPrintModuleToString(module.get())); }

  std::unique_ptr<LLVMOpaqueContext, void (*)(LLVMContextRef)> context =
      owned(LLVMContextCreate(), LLVMContextDispose);
  std::unique_ptr<LLVMOpaqueModule, void (*)(LLVMModuleRef)> module =
      owned(LLVMModuleCreateWithNameInContext("", context.get()), LLVMDisposeModule);
  LLVMValueRef kernel;
};

using Machine = std::unique_ptr<LLVMOpaqueTargetMachine, void (*)(LLVMTargetMachineRef)>;

/// Optimises the module, and returns the machine that it is now meant for.
Machine optimize(LLVMModuleRef module) {
  const Target& target = host();
  // LLVM ends the process on invalid IR, so it is never given any.
  char* message = nullptr;
  const bool invalid = LLVMVerifyModule(module, LLVMReturnStatusAction, &message) != 0;
  const std::string findings = take_message(std::exchange(message, nullptr));
  ensure(!invalid, "the emitter writes valid LLVM IR, but: " + findings);

  LLVMTargetRef backend = nullptr;
  if (LLVMGetTargetFromTriple(target.triple.c_str(), &backend, &message) != 0) {
    fail("LLVM failed: {}", take_message(message));
  }
  Machine machine =
      owned(LLVMCreateTargetMachine(backend, target.triple.c_str(), target.cpu.c_str(),
                                    target.features.c_str(), LLVMCodeGenLevelDefault,
                                    LLVMRelocDefault, LLVMCodeModelJITDefault),
            LLVMDisposeTargetMachine);
  LLVMSetTarget(module, target.triple.c_str());
  LLVMSetModuleDataLayout(
      module, owned(LLVMCreateTargetDataLayout(machine.get()), LLVMDisposeTargetData).get());
  const auto options = owned(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  check(LLVMRunPasses(module, pipeline, machine.get(), options.get()));
  return machine;
}

std::string generate(LLVMModuleRef module, LLVMCodeGenFileType kind) {
  char* message = nullptr;
  LLVMMemoryBufferRef object = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(optimize(module).get(), module, kind, &message,
                                          &object) != 0) {
    fail("LLVM failed: {}", take_message(message));
  }
  const auto buffer = owned(object, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(object), LLVMGetBufferSize(object)};
}

std::vector<std::string> math_functions(LLVMModuleRef module) {
  std::vector<std::string> names;
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function != nullptr;
       function = LLVMGetNextFunction(function)) {
    if (LLVMIsDeclaration(function) != 0 && LLVMGetIntrinsicID(function) == 0) {
      std::size_t length = 0;
      names.emplace_back(LLVMGetValueName2(function, &length));
    }
  }
  return names;
}

/// The code that this process has loaded.
class Linker {
public:
  Linker() {
    check(LLVMOrcCreateLLJIT(&jit_, nullptr));
    // Without instructions for float16, code calls the compiler's runtime, whose symbols a library
    // that Python has loaded does not make global.
    LLVMOrcDefinitionGeneratorRef runtime = nullptr;
    check(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&runtime, "libgcc_s.so.1", 0, nullptr,
                                                            nullptr));
    LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(jit_), runtime);
  }

  MachineCode find(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto found = loaded_.find(name);
    return found == loaded_.end() ? nullptr : found->second;
  }

  MachineCode load(const std::string& name, const std::string& object,
                   const std::vector<std::string>& math) {
    const std::scoped_lock lock(mutex_);
    if (!loaded_.contains(name)) {
      for (const std::string& function : math) {
        define(function);
      }
      check(LLVMOrcLLJITAddObjectFile(
          jit_, LLVMOrcLLJITGetMainJITDylib(jit_),
          LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), name.c_str())));
      LLVMOrcExecutorAddress address = 0;
      check(LLVMOrcLLJITLookup(jit_, &address, name.c_str()));
      loaded_[name] = std::bit_cast<MachineCode>(address);
    }
    return loaded_[name];
  }

private:
  /// Binds a name to the system's SLEEF, and not to another copy that the process may hold.
  void define(const std::string& function) {
    if (defined_.contains(function)) {
      return;
    }
    const auto address =
        reinterpret_cast<std::uintptr_t>(library_symbol(TIGA_SLEEF_LIBRARY, function.c_str()));
    LLVMOrcCSymbolMapPair symbol{
        LLVMOrcLLJITMangleAndIntern(jit_, function.c_str()),
        {address, {LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0}}};
    check(LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit_),
                                LLVMOrcAbsoluteSymbols(&symbol, 1)));
    defined_.insert(function);
  }

  std::mutex mutex_;
  LLVMOrcLLJITRef jit_ = nullptr;
  std::map<std::string, MachineCode> loaded_;
  std::set<std::string> defined_;
};

} // namespace

MachineCode compile_for_host(const kernels::LoopFunction& function) {
  const Target& target = host();
  static Linker linker;
  const Emitted emitted(function);
  const std::string name =
      "kernel_" + content_name(fmt::format("{} {} {} {} {} {}", LLVM_VERSION_STRING, target.triple,
                                           target.cpu, target.features, pipeline, emitted.text()));
  if (const MachineCode loaded = linker.find(name)) {
    return loaded;
  }
  const std::vector<std::string> math = math_functions(emitted.module.get());
  const CodeCache cache;
  std::optional<std::string> object = cache.find(name);
  if (!object) {
    LLVMSetValueName2(emitted.kernel, name.data(), name.size());
    object = generate(emitted.module.get(), LLVMObjectFile);
    cache.keep(name, *object);
  }
  return linker.load(name, *object, math);
}

int vector_bytes() {
  return host().vector_bytes;
}

std::string listing(const kernels::LoopFunction& function, bool assembly) {
  const Emitted emitted(function);
  if (assembly) {
    return generate(emitted.module.get(), LLVMAssemblyFile);
  }
  optimize(emitted.module.get());
  return emitted.text();
}

} // namespace tiga::executors::llvm
