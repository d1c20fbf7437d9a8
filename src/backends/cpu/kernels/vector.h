// Vectors of kLanes 32-bit lanes, and what the compiler can do with them on any target.
#pragma once

using Floats = float __attribute__((vector_size(kLanes * 4)));
using Ints = int32_t __attribute__((vector_size(kLanes * 4)));
using Words = uint32_t __attribute__((vector_size(kLanes * 4)));
using Shorts = uint16_t __attribute__((vector_size(kLanes * 4)));  // two in each lane
using SignedShorts = int16_t __attribute__((vector_size(kLanes * 4)));
using Pairs = uint64_t __attribute__((vector_size(kLanes * 4)));  // one in every two lanes

template <class To, class From>
QUERN_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class Vector = Floats>
QUERN_INLINE Vector load(const void* from) {
  Vector vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
QUERN_INLINE void store(void* to, Vector vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

QUERN_INLINE Floats splat(float value) { return value - Floats{}; }  // adding would lose the sign of -0
QUERN_INLINE Ints splat_word(const void* from) { return Ints{} + load<int32_t>(from); }
QUERN_INLINE Floats to_floats(Ints ints) { return __builtin_convertvector(ints, Floats); }

// Both give `b` if either is NaN.
template <class Vector>
QUERN_INLINE Vector larger(Vector a, Vector b) {
  return a > b ? a : b;
}
template <class Vector>
QUERN_INLINE Vector smaller(Vector a, Vector b) {
  return a < b ? a : b;
}

QUERN_INLINE Ints lane_numbers() {
  static constexpr int32_t kNumbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kNumbers);
}

// Of the low 16 bits of each lane; the others are zero.
QUERN_INLINE Floats f16_to_floats(Words half) {
  const Words exponent = half & 0x7C00;
  const Words moved = (half & 0x7FFF) << 13;
  const Words normal = exponent == 0x7C00 ? moved | 0x7F800000 : moved + ((127 - 15) << 23);
  const auto subnormal = bits_as<Words>(to_floats(bits_as<Ints>(half & 0x3FF)) * 0x1p-24F);
  return bits_as<Floats>((exponent == 0 ? subnormal : normal) | (half & 0x8000) << 16);
}
