// As much of Metal's standard library as the generated shaders use. It includes nothing, so that it also compiles as
// C++ for OpenCL, which checks address spaces.
#pragma once

namespace metal {

using uint = unsigned;
using ushort = unsigned short;
using ulong = unsigned long;

template <class T, int kCount>
struct array {
  T at[kCount];
#ifdef __OPENCL_CPP_VERSION__
  // An element lies where the array does.
  __private T& operator[](int i) __private;
  __global T& operator[](int i) __global;
  __local T& operator[](int i) __local;
  const __private T& operator[](int i) const __private;
#else
  T& operator[](int i) { return at[i]; }
  const T& operator[](int i) const { return at[i]; }
#endif
};

template <class T, int kCount, bool kPacked = false>
struct vec;

template <class T, int kCount>
struct Elements;
template <class T>
struct Elements<T, 2> {
  T x, y;
};
template <class T>
struct Elements<T, 3> {
  T x, y, z;
};
template <class T>
struct Elements<T, 4> {
  T x, y, z, w;
};

// Three elements take the room of four, unless they are packed.
template <class T, int kCount, bool kPacked>
struct alignas(kPacked ? sizeof(T) : sizeof(T) * (kCount + kCount % 2)) vec : Elements<T, kCount> {
  vec() = default;
  template <class... Parts>
  explicit vec(Parts... parts) {
    int filled = 0;
    (append(filled, parts), ...);
    for (; filled < kCount; ++filled) (*this)[filled] = this->x;
  }

  T& operator[](int i) { return reinterpret_cast<T*>(this)[i]; }
  T operator[](int i) const { return reinterpret_cast<const T*>(this)[i]; }
  // The result is a copy, so assigning to it must not compile.
  template <int... kIndex>
  const vec<T, sizeof...(kIndex)> swizzle() const {
    return vec<T, sizeof...(kIndex)>((*this)[kIndex]...);
  }

 private:
  template <class Scalar>
  void append(int& filled, Scalar part) {
    (*this)[filled++] = T(part);
  }
  template <class Other, int kOthers, bool kOtherPacked>
  void append(int& filled, vec<Other, kOthers, kOtherPacked> part) {
    for (int i = 0; i < kOthers; ++i) append(filled, part[i]);
  }
};

#define QUERN_ELEMENTWISE(name, expression)                     \
  template <class T, int kCount, class... Others>               \
  vec<T, kCount> name(vec<T, kCount> first, Others... others) { \
    for (int i = 0; i < kCount; ++i) first[i] = expression;     \
    return first;                                               \
  }
#define QUERN_OPERATOR(sign)                                             \
  template <class T, int kCount, class Other>                            \
  vec<T, kCount> operator sign(vec<T, kCount> a, vec<Other, kCount> b) { \
    for (int i = 0; i < kCount; ++i) a[i] = a[i] sign b[i];              \
    return a;                                                            \
  }
// NOLINTBEGIN(bugprone-macro-parentheses)
QUERN_OPERATOR(+)
QUERN_OPERATOR(*)
QUERN_OPERATOR(/)
QUERN_OPERATOR(>>)

using char4 = vec<signed char, 4>;
using float2 = vec<float, 2>;
using float3 = vec<float, 3>;
using float4 = vec<float, 4>;
using int2 = vec<int, 2>;
using int3 = vec<int, 3>;
using int4 = vec<int, 4>;
using uint2 = vec<uint, 2>;
using uint3 = vec<uint, 3>;
using uint4 = vec<uint, 4>;
using ulong2 = vec<ulong, 2>;
using packed_float2 = vec<float, 2, true>;
using packed_uint2 = vec<uint, 2, true>;
using packed_uint4 = vec<uint, 4, true>;

template <class To, class From>
To as_type(From from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}
inline float clamp(float x, float low, float high) { return min(max(x, low), high); }
inline float abs(float x) { return __builtin_fabsf(x); }
inline float cos(float x) { return __builtin_cosf(x); }
inline float sin(float x) { return __builtin_sinf(x); }
inline float exp(float x) { return __builtin_expf(x); }
inline float exp2(float x) { return __builtin_exp2f(x); }
inline float log(float x) { return __builtin_logf(x); }
inline float sqrt(float x) { return __builtin_sqrtf(x); }
inline float rsqrt(float x) { return 1 / sqrt(x); }
inline float round(float x) { return __builtin_roundf(x); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
QUERN_ELEMENTWISE(clamp, clamp(first[i], others[i]...))
QUERN_ELEMENTWISE(rsqrt, rsqrt(first[i], others[i]...))
QUERN_ELEMENTWISE(round, round(first[i], others[i]...))
QUERN_ELEMENTWISE(fma, fma(first[i], others[i]...))
// NOLINTEND(bugprone-macro-parentheses)

// An operand only notes where it lies. shaders.h has the functions on matrices.
template <class T, int kColumns, int kRows>
struct simdgroup_matrix {
  ulong address;
  ulong row_stride;
  ulong column_stride;
  float own[8];

  const float* thread_elements() const { return own; }
};
template <class T, int kColumns, int kRows>
simdgroup_matrix<T, kColumns, kRows> make_filled_simdgroup_matrix(T value) {
  return {0, 0, 0, {value, value, value, value, value, value, value, value}};
}

// Fibers never run at the same time.
template <class T>
struct atomic {
  T value;
};
enum MemoryOrder { memory_order_relaxed };
inline int atomic_load_explicit(atomic<int>* place, MemoryOrder /*order*/) { return place->value; }
inline void atomic_store_explicit(atomic<int>* place, int value, MemoryOrder /*order*/) { place->value = value; }
inline int atomic_fetch_add_explicit(atomic<int>* place, int more, MemoryOrder /*order*/) {
  return (place->value += more) - more;
}

// shaders.cpp has these.
enum class mem_flags { mem_threadgroup };
void threadgroup_barrier(mem_flags flags);
float dot(float4 a, float4 b);
float simd_sum(float value);
float simd_max(float value);
int simd_broadcast_first(int value);
int simd_shuffle_xor(int value, ushort mask);
inline float simd_shuffle_xor(float value, ushort mask) {
  return as_type<float>(simd_shuffle_xor(as_type<int>(value), mask));
}

}  // namespace metal
