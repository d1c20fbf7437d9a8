// What the kernels need from the hardware, for NVIDIA from sm_80. vendor_hip.h has the same names.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>

#define QUERN_DEVICE __device__ __forceinline__
#define QUERN_UNROLL _Pragma("unroll")
#define QUERN_ROLLED _Pragma("unroll 1")
#define QUERN_RUNTIME(name) cuda##name

namespace quern::gpu {

using DeviceProperties = cudaDeviceProp;
inline cudaError_t allocate_on_host(void** memory, size_t bytes) { return cudaMallocHost(memory, bytes); }
inline cudaError_t release_on_host(void* memory) { return cudaFreeHost(memory); }
inline cudaError_t instantiate(cudaGraphExec_t* runnable, cudaGraph_t graph) {
  return cudaGraphInstantiateWithFlags(runnable, graph, 0);
}
inline constexpr auto kMemoryClock = cudaDevAttrMemoryClockRate;
inline constexpr auto kMemoryBusWidth = cudaDevAttrGlobalMemoryBusWidth;

inline constexpr int kWarpLanes = 32;

QUERN_DEVICE void sync_warp() { __syncwarp(); }
QUERN_DEVICE int exchange(int value, int lane_mask) { return __shfl_xor_sync(0xFFFFFFFF, value, lane_mask); }
// The compiler forgets how the value came about.
QUERN_DEVICE void hide(int& value) { asm volatile("" : "+r"(value)); }
QUERN_DEVICE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }
QUERN_DEVICE float from_half(uint32_t low_bits) { return __half2float(__ushort_as_half(low_bits)); }
QUERN_DEVICE uint32_t to_half(float value) { return __half_as_ushort(__float2half_rn(value)); }
// Byte i of the result is the one of the eight that the low three bits of nibble i name.
QUERN_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  return __byte_perm(low, high, nibbles);
}

// The matrix instructions add 16 rows times a tile of tokens to `sums`. kernels/lanes.h says which lane has what.
// Operands are [the lane's row][half of a step], or just one half.
QUERN_DEVICE void multiply_bytes(int (&sums)[4], const uint32_t (&weights)[2][2], const uint32_t (&inputs)[2]) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(weights[0][0]), "r"(weights[1][0]), "r"(weights[0][1]), "r"(weights[1][1]), "r"(inputs[0]), "r"(inputs[1]));
}

QUERN_DEVICE void multiply_half_step(int (&sums)[4], const uint32_t (&weights)[2], uint32_t inputs) {
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(weights[0]), "r"(weights[1]), "r"(inputs));
}

// Half a step of F16s: [the lane's row][pair of columns].
QUERN_DEVICE void multiply_halves(float (&sums)[4], const uint32_t (&weights)[2][2], const uint32_t (&inputs)[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(weights[0][0]), "r"(weights[1][0]), "r"(weights[0][1]), "r"(weights[1][1]), "r"(inputs[0]), "r"(inputs[1]));
}

// Two blocks on a multiprocessor hide each other's waits, and leave a thread 128 registers.
template <class Body>
constexpr int kBlocksTogether = requires { requires Body::kNeedsAllRegisters; } ? 1 : 2;

template <class Body>
__global__ void __launch_bounds__(256, kBlocksTogether<Body>) entry(const __grid_constant__ typename Body::Args args) {
  __shared__ typename Body::Shared shared;
  Body::run(args, shared);
}

}  // namespace quern::gpu
