// What the kernels need from the hardware, for AMD's Instinct GPUs. vendor_cuda.h explains each name.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>

#define QUERN_DEVICE __device__ inline __attribute__((always_inline))
#define QUERN_UNROLL _Pragma("unroll")
#define QUERN_ROLLED _Pragma("unroll 1")
#define QUERN_RUNTIME(name) hip##name

namespace quern::gpu {

using DeviceProperties = hipDeviceProp_t;
inline hipError_t allocate_on_host(void** memory, size_t bytes) { return hipHostMalloc(memory, bytes); }
inline hipError_t release_on_host(void* memory) { return hipHostFree(memory); }
inline hipError_t instantiate(hipGraphExec_t* runnable, hipGraph_t graph) {
  return hipGraphInstantiate(runnable, graph, nullptr, nullptr, 0);
}
inline constexpr auto kMemoryClock = hipDeviceAttributeMemoryClockRate;
inline constexpr auto kMemoryBusWidth = hipDeviceAttributeMemoryBusWidth;

inline constexpr int kWarpLanes = 64;

QUERN_DEVICE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "wavefront");
  __builtin_amdgcn_wave_barrier();
}
QUERN_DEVICE int exchange(int value, int lane_mask) { return __shfl_xor(value, lane_mask); }
QUERN_DEVICE void hide(int& value) { asm volatile("" : "+v"(value)); }
QUERN_DEVICE void prefetch(const void* /*address*/) {}
QUERN_DEVICE float from_half(uint32_t low_bits) {
  return __builtin_bit_cast(_Float16, static_cast<uint16_t>(low_bits));
}
QUERN_DEVICE uint32_t to_half(float value) { return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value)); }
QUERN_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  const uint32_t pairs = (nibbles & 0x77) | (nibbles & 0x7700) << 8;
  return __builtin_amdgcn_perm(high, low, (pairs | pairs << 4) & 0x07070707);
}

// Tokens are the instructions' first operand, so that a lane's four sums are for the row whose weights it holds.
QUERN_DEVICE void multiply_half_step(int (&sums)[4], const uint32_t (&weights)[1], uint32_t inputs) {
  using Four = int __attribute__((ext_vector_type(4)));
  Four four = {sums[0], sums[1], sums[2], sums[3]};
#if defined(__gfx942__) || defined(__gfx950__)
  four = __builtin_amdgcn_mfma_i32_16x16x32_i8(inputs, weights[0], four, 0, 0, 0);
#else
  four = __builtin_amdgcn_mfma_i32_16x16x16i8(inputs, weights[0], four, 0, 0, 0);
#endif
  for (int i = 0; i < 4; ++i) sums[i] = four[i];
}

QUERN_DEVICE void multiply_bytes(int (&sums)[4], const uint32_t (&weights)[1][2], const uint32_t (&inputs)[2]) {
  multiply_half_step(sums, {weights[0][0]}, inputs[0]);
  multiply_half_step(sums, {weights[0][1]}, inputs[1]);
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
  __shared__ typename Body::Shared shared;
  Body::run(args, shared);
}

}  // namespace quern::gpu
