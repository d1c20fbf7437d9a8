// The instructions that kernels need beyond the compiler's own, at 512 bits.
#pragma once

constexpr Vectors kVectorKind = Vectors::kX86;
constexpr int kLanes = 16;
constexpr int kRegisters = 32;

#include "backends/cpu/kernels/vector.h"

// The masked forms compile to the plain instructions, and spare GCC 12's false warnings about the unmasked ones.
constexpr __mmask16 kAll = 0xFFFF;

QUERN_INLINE __m512i raw(Ints ints) { return bits_as<__m512i>(ints); }

QUERN_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
QUERN_INLINE Floats load_f16(const void* from) { return _mm512_maskz_cvtph_ps(kAll, load<__m256i>(from)); }
QUERN_INLINE void store_f16(void* to, Floats floats) {
  store(to, _mm512_maskz_cvtps_ph(kAll, floats, _MM_FROUND_TO_NEAREST_INT));
}
QUERN_INLINE Words load_shorts(const void* from) {
  return bits_as<Words>(_mm512_maskz_cvtepu16_epi32(kAll, load<__m256i>(from)));
}
QUERN_INLINE Ints load_signed_bytes(const void* from) {
  return bits_as<Ints>(_mm512_maskz_cvtepi8_epi32(kAll, load<__m128i>(from)));
}
QUERN_INLINE void store_signed_bytes(void* to, Ints ints) { store(to, _mm512_maskz_cvtepi32_epi8(kAll, raw(ints))); }

QUERN_INLINE Floats load_first(const float* from, int count) { return _mm512_maskz_loadu_ps((1 << count) - 1, from); }
QUERN_INLINE void store_first(float* to, Floats floats, int count) {
  _mm512_mask_storeu_ps(to, (1 << count) - 1, floats);
}

QUERN_INLINE Words look_up(const void* sixteen_bytes, Words indices) {
  return bits_as<Words>(
      _mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(kAll, load<__m128i>(sixteen_bytes)), bits_as<__m512i>(indices)));
}

// The entry of each 16-bit half. A permutation looks in 64 entries; a tree of them is still quicker than a gather.
template <int kEntries>
QUERN_INLINE Words look_up_pairs(const uint16_t* table, Words indices) {
  const auto index = bits_as<__m512i>(indices);
  if constexpr (kEntries == 64) {
    return bits_as<Words>(_mm512_permutex2var_epi16(load<__m512i>(table), index, load<__m512i>(table + 32)));
  } else {
    const auto low = bits_as<__m512i>(look_up_pairs<kEntries / 2>(table, indices));
    const auto high = bits_as<__m512i>(look_up_pairs<kEntries / 2>(table + kEntries / 2, indices));
    return bits_as<Words>(
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(index, _mm512_set1_epi16(kEntries / 2)), low, high));
  }
}

template <size_t kEntries>
QUERN_INLINE Words look_up_pairs(const std::array<uint16_t, kEntries>& table, Words indices) {
  return look_up_pairs<kEntries>(table.data(), indices);
}

QUERN_INLINE Ints short_products(Ints a, Ints b) { return bits_as<Ints>(_mm512_madd_epi16(raw(a), raw(b))); }

#include "backends/cpu/isa/x86_products.h"
