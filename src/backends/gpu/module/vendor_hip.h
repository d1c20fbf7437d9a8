// What the kernels need from the hardware, for AMD's Instinct GPUs. vendor_cuda.h explains each name.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>

#define QUERN_DEVICE __device__ inline __attribute__((always_inline))
#define QUERN_UNROLL _Pragma("unroll")
#define QUERN_ROLLED _Pragma("unroll 1")

namespace quern::gpu {

inline constexpr int kWarpLanes = 64;

QUERN_DEVICE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "wavefront");
  __builtin_amdgcn_wave_barrier();
}
QUERN_DEVICE void limit_reordering() {}
QUERN_DEVICE int exchange(int value, int lane_mask) { return __shfl_xor(value, lane_mask); }
QUERN_DEVICE int same_in_warp(int value) { return __builtin_amdgcn_readfirstlane(value); }

QUERN_DEVICE void wait_for_inputs() {}
QUERN_DEVICE int arrive(int* count) { return __atomic_fetch_add(count, 1, __ATOMIC_ACQ_REL); }
QUERN_DEVICE const uint8_t* in_device_memory(const uint8_t* address) { return address; }
QUERN_DEVICE void prefetch(const void* /*address*/) {}
QUERN_DEVICE void prefetch_far(const void* /*address*/) {}
QUERN_DEVICE void prefetch_for_warp(const uint8_t* /*start*/, int /*bytes*/) {}

template <int kWords>
QUERN_DEVICE void load_read_only(const uint8_t* place, uint32_t* out) {
  __builtin_memcpy(out, __builtin_assume_aligned(place, 4 * kWords), 4 * kWords);
}

QUERN_DEVICE void copy_async(void* to, const void* from) {
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
}
QUERN_DEVICE void commit_copies() {}
template <int kPending>
QUERN_DEVICE void wait_for_copies() {}

QUERN_DEVICE float fast_exp2(float x) { return exp2f(x); }
QUERN_DEVICE float fast_inverse(float x) { return __builtin_amdgcn_rcpf(x); }

using TwoHalves = _Float16 __attribute__((ext_vector_type(2)));
QUERN_DEVICE float from_half(uint32_t low_bits) {
  return __builtin_bit_cast(_Float16, static_cast<uint16_t>(low_bits));
}
QUERN_DEVICE uint32_t to_halves(float low, float high) {
  return __builtin_bit_cast(uint32_t, TwoHalves{static_cast<_Float16>(low), static_cast<_Float16>(high)});
}
// The kernels' uses are exact in either the product or the sum.
QUERN_DEVICE uint32_t fma_halves(uint32_t a, uint32_t b, uint32_t c) {
  return __builtin_bit_cast(
      uint32_t, __builtin_bit_cast(TwoHalves, a) * __builtin_bit_cast(TwoHalves, b) + __builtin_bit_cast(TwoHalves, c));
}
QUERN_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  const uint32_t pairs = (nibbles & 0x77) | (nibbles & 0x7700) << 8;
  return __builtin_amdgcn_perm(high, low, (pairs | pairs << 4) & 0x07070707);
}

// Tokens are the instructions' first operand, so that a lane's four sums are for the row whose weights it holds.
QUERN_DEVICE void add_half_step(int (&sums)[4], uint32_t weights, uint32_t inputs) {
  using Four = int __attribute__((ext_vector_type(4)));
  Four four = {sums[0], sums[1], sums[2], sums[3]};
#if defined(__gfx942__) || defined(__gfx950__)
  four = __builtin_amdgcn_mfma_i32_16x16x32_i8(inputs, weights, four, 0, 0, 0);
#else
  four = __builtin_amdgcn_mfma_i32_16x16x16i8(inputs, weights, four, 0, 0, 0);
#endif
  for (int i = 0; i < 4; ++i) sums[i] = four[i];
}

QUERN_DEVICE void multiply_half_step(int (&sums)[4], const uint32_t (&weights)[1], uint32_t inputs, int start) {
  sums[0] = sums[1] = sums[2] = sums[3] = start;
  add_half_step(sums, weights[0], inputs);
}

QUERN_DEVICE void multiply_bytes(int (&sums)[4], const uint32_t (&weights)[1][2], const uint32_t (&inputs)[2],
                                 int start) {
  multiply_half_step(sums, {weights[0][0]}, inputs[0], start);
  add_half_step(sums, weights[0][1], inputs[1]);
}

QUERN_DEVICE void multiply_halves(float (&sums)[4], const uint32_t (&weights)[1][2], const uint32_t (&inputs)[2]) {
  using Four = float __attribute__((ext_vector_type(4)));
  using Halves = _Float16 __attribute__((ext_vector_type(4)));
  const auto left = __builtin_bit_cast(Halves, inputs[0] | uint64_t{inputs[1]} << 32);
  const auto right = __builtin_bit_cast(Halves, weights[0][0] | uint64_t{weights[0][1]} << 32);
  const Four four =
      __builtin_amdgcn_mfma_f32_16x16x16f16(left, right, Four{sums[0], sums[1], sums[2], sums[3]}, 0, 0, 0);
  for (int i = 0; i < 4; ++i) sums[i] = four[i];
}

template <class Body>
__global__ void __launch_bounds__(256) entry(const typename Body::Args args) {
  extern __shared__ uint4 shared[];
  Body::run(args, *reinterpret_cast<typename Body::Shared*>(shared));
}

}  // namespace quern::gpu
