// The instructions that kernels need beyond the compiler's own, at 256 bits.
#pragma once

constexpr Vectors kVectorKind = Vectors::kX86;
constexpr int kLanes = 8;
constexpr int kRegisters = 16;

#include "backends/cpu/kernels/vector.h"

QUERN_INLINE __m256i raw(Ints ints) { return bits_as<__m256i>(ints); }

QUERN_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
QUERN_INLINE Floats load_f16(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
QUERN_INLINE void store_f16(void* to, Floats floats) { store(to, _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT)); }
QUERN_INLINE Words load_shorts(const void* from) { return bits_as<Words>(_mm256_cvtepu16_epi32(load<__m128i>(from))); }
QUERN_INLINE Ints load_signed_bytes(const void* from) {
  return bits_as<Ints>(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}

QUERN_INLINE void store_signed_bytes(void* to, Ints ints) {
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(raw(ints)), _mm256_extracti128_si256(raw(ints), 1));
  _mm_storeu_si64(to, _mm_packs_epi16(shorts, shorts));
}

QUERN_INLINE Floats load_first(const float* from, int count) {
  return _mm256_maskload_ps(from, raw(lane_numbers() < count));
}
QUERN_INLINE void store_first(float* to, Floats floats, int count) {
  _mm256_maskstore_ps(to, raw(lane_numbers() < count), floats);
}

QUERN_INLINE Words look_up(const void* sixteen_bytes, Words indices) {
  return bits_as<Words>(
      _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(sixteen_bytes)), bits_as<__m256i>(indices)));
}

QUERN_INLINE Ints short_products(Ints a, Ints b) { return bits_as<Ints>(_mm256_madd_epi16(raw(a), raw(b))); }

#include "backends/cpu/isa/x86_products.h"
