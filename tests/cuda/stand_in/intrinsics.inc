// What CUDA gives a kernel, for a host compiler. Its sanitizers report each access to the hooks.

#include "hooks.hpp"

#define UNCHECKED __attribute__((no_sanitize("kernel-address", "alignment")))
#define __device__
#define __global__
#define __launch_bounds__(threads, blocks)
#define __shared__ static
#define threadIdx hooks.thread
#define blockIdx hooks.block
#define gridDim hooks.blocks
#define memcpy __builtin_memcpy

Hooks hooks;

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

template <class To, class From> UNCHECKED static To same_bits(From from) {
  To to{};
  memcpy(&to, &from, sizeof from < sizeof to ? sizeof from : sizeof to);
  return to;
}

#define __uint_as_float same_bits<float, unsigned>
#define __float_as_uint same_bits<unsigned, float>
#define __longlong_as_double same_bits<double, long long>

template <class T> static T __ldg(const T* from) { return *from; }
template <class T> UNCHECKED static T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return same_bits<T>(hooks.meet(mask, same_bits<unsigned long long>(value), distance));
}
UNCHECKED static void __syncthreads() { hooks.meet(0, 0, 0); }
UNCHECKED static void __syncwarp(unsigned mask) { hooks.meet(mask, 0, 0); }

#define UNARY(name) float name##f(float); double name(double);
#define BINARY(name) float name##f(float, float); double name(double, double);
#define CHECKED(bytes) \
  UNCHECKED void __asan_load##bytes##_noabort(void* at) { hooks.check_access(at, bytes); } \
  UNCHECKED void __asan_store##bytes##_noabort(void* at) { hooks.check_access(at, bytes); }

extern "C" {
UNARY(fabs) UNARY(rint) UNARY(sqrt) UNARY(floor) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh)
UNARY(tanh) UNARY(erf) BINARY(atan2) BINARY(pow)
float fmaf(float, float, float); double fma(double, double, double);

#pragma GCC visibility push(hidden)
inline float __nv_half2float(unsigned short bits) { return same_bits<_Float16>(bits); }
inline unsigned short __nv_float2half_rn(float x) { return same_bits<unsigned short>((_Float16)x); }

CHECKED(1) CHECKED(2) CHECKED(4) CHECKED(8) CHECKED(16)
UNCHECKED void __asan_loadN_noabort(void* at, long size) { hooks.check_access(at, size); }
UNCHECKED void __asan_storeN_noabort(void* at, long size) { hooks.check_access(at, size); }
UNCHECKED void __ubsan_handle_type_mismatch_v1(void*, void*) {
  hooks.require(false, "an access is aligned to its size");
}
#pragma GCC visibility pop
}
