// The head of every kernel, as a string. It includes no header, since a wheel of NVRTC has none.
R"cuda(extern "C" __device__ float __nv_half2float(unsigned short);
extern "C" __device__ unsigned short __nv_float2half_rn(float);

template <class T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };
template <int Bytes> struct Bits;
template <> struct Bits<1> { using Type = unsigned char; };
template <> struct Bits<2> { using Type = unsigned short; };
template <> struct Bits<4> { using Type = unsigned; };
template <> struct Bits<8> { using Type = uint2; };
template <> struct Bits<16> { using Type = uint4; };

// One load from memory that no thread of this launch writes.
template <class T> __device__ T fetch(const char* from) {
  const auto bits = __ldg((const typename Bits<sizeof(T)>::Type*)from);
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// The aligned `width` lanes that this one is among.
inline __device__ unsigned lanes_around(int width) {
  return 0xffffffffu >> (32 - width) << (threadIdx.x & 31 & -width);
}

// Integers wrap, their division never traps, and NaN wins a minimum or a maximum.
template <class T> __device__ T add(T x, T y) { return x + y; }
inline __device__ int add(int x, int y) { return (unsigned)x + y; }
inline __device__ long long add(long long x, long long y) { return (unsigned long long)x + y; }
template <class T> __device__ T subtract(T x, T y) { return x - y; }
inline __device__ int subtract(int x, int y) { return (unsigned)x - y; }
inline __device__ long long subtract(long long x, long long y) { return (unsigned long long)x - y; }
template <class T> __device__ T multiply(T x, T y) { return x * y; }
inline __device__ int multiply(int x, int y) { return (unsigned)x * y; }
inline __device__ long long multiply(long long x, long long y) { return (unsigned long long)x * y; }
template <class T> __device__ T quotient(T x, T y) {
  return y == 0 ? 0 : y == -1 ? subtract(T(0), x) : x / y;
}
template <class T> __device__ T minimum(T x, T y) { return x < y || x != x ? x : y; }
template <class T> __device__ T maximum(T x, T y) { return x > y || x != x ? x : y; }

template <class To, class From> __device__ To saturated(From x) {
  const To highest = (To)(~0ull >> (65 - 8 * sizeof(To)));
  return x != x ? 0 : x >= (From)highest ? highest : x <= (From)~highest ? ~highest : (To)x;
}
inline __device__ float from_float16(unsigned short x) { return __nv_half2float(x); }
inline __device__ unsigned short to_float16(float x) { return __nv_float2half_rn(x); }
inline __device__ float from_bfloat16(unsigned short x) { return __uint_as_float((unsigned)x << 16); }
inline __device__ unsigned short to_bfloat16(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Entry `index` of a list of rows with entries of `bytes`. Without a list it is `index` itself.
inline __device__ long long row_in(const char* list, const char* bytes, long long index) {
  if (list == nullptr) return index;
  return (long long)bytes == 4 ? ((const unsigned*)list)[index] : ((const long long*)list)[index];
}
)cuda"
