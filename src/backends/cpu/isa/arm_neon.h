// The instructions that kernels need beyond the compiler's own, in NEON. A file whose target has `sdot` defines
// QUERN_SDOT.
#pragma once

constexpr Vectors kVectorKind = Vectors::kArm;
constexpr bool kFourByteDot = true;
constexpr bool kWordDot = false;
constexpr int kLanes = 4;
constexpr int kRegisters = 32;

#include "backends/cpu/kernels/vector.h"

QUERN_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
QUERN_INLINE Floats load_f16(const void* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }
QUERN_INLINE void store_f16(void* to, Floats floats) { store(to, vcvt_f16_f32(floats)); }
QUERN_INLINE Words load_shorts(const void* from) { return vmovl_u16(load<uint16x4_t>(from)); }
QUERN_INLINE Ints load_signed_bytes(const void* from) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(load<int32_t>(from))))));
}

QUERN_INLINE void store_signed_bytes(void* to, Ints ints) {
  const int16x4_t shorts = vmovn_s32(ints);
  store(to, vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(shorts, shorts))), 0));
}

// `count` is less than four.
QUERN_INLINE Floats load_first(const float* from, int count) {
  return Floats{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
QUERN_INLINE void store_first(float* to, Floats floats, int count) {
  if (count > 0) to[0] = floats[0];
  if (count > 1) to[1] = floats[1];
  if (count > 2) to[2] = floats[2];
}

QUERN_INLINE Words look_up(const void* sixteen_bytes, Words indices) {
  return bits_as<Words>(vqtbl1q_u8(load<uint8x16_t>(sixteen_bytes), bits_as<uint8x16_t>(indices)));
}

QUERN_INLINE Ints short_products(Ints a, Ints b) {
  const auto left = bits_as<int16x8_t>(a);
  const auto right = bits_as<int16x8_t>(b);
  return vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right));
}
QUERN_INLINE void add_short_products(Ints& sums, Ints a, Ints b) { sums += short_products(a, b); }

// Adds four products of signed bytes to each lane. Inputs are never -128, so two products fit in 16 bits.
QUERN_INLINE void add_byte_products(Ints& sums, Words codes, Ints inputs) {
  const auto left = bits_as<int8x16_t>(codes);
  const auto right = bits_as<int8x16_t>(inputs);
#if defined(QUERN_SDOT)
  sums = vdotq_s32(sums, left, right);
#else
  sums = vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)), vmull_high_s8(left, right)));
#endif
}

// Makes the compiler finish a sum here, and not regroup a chain of additions into a tree that needs more registers.
QUERN_INLINE void settle(Ints& sums) { asm("" : "+w"(sums)); }
// The same, and it may not drop or move the work that led there.
QUERN_INLINE void hide(Ints& ints) { asm volatile("" : "+w"(ints)); }
