// What the kernels need from the hardware, for NVIDIA from sm_75. vendor_hip.h has the same names.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>

#define QUERN_DEVICE __device__ __forceinline__
#define QUERN_UNROLL _Pragma("unroll")
#define QUERN_ROLLED _Pragma("unroll 1")

namespace quern::gpu {

inline constexpr int kWarpLanes = 32;

QUERN_DEVICE void sync_warp() { __syncwarp(); }
// The compiler moves no access to shared memory across this.
QUERN_DEVICE void limit_reordering() { __syncwarp(); }
QUERN_DEVICE int exchange(int value, int lane_mask) { return __shfl_xor_sync(0xFFFFFFFF, value, lane_mask); }
// For a value that all lanes have. The compiler then knows that, and keeps it in a register that they share.
QUERN_DEVICE int same_in_warp(int value) { return __shfl_sync(0xFFFFFFFF, value, 0); }

// Lets the next kernel start, and waits until the one before has ended and its writes can be seen. Before sm_90 a
// kernel starts only then.
QUERN_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
QUERN_DEVICE void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Counts a block in, and returns the count before. Between two barriers, it hands the block's writes to those that
// come later, and shows it the writes of those that came before.
QUERN_DEVICE int arrive(int* count) {
  int before = 0;
  asm volatile("atom.acq_rel.gpu.global.add.s32 %0, [%1], 1;" : "=r"(before) : "l"(count) : "memory");
  return before;
}

// Tells the compiler that an address from a table is not one of shared memory.
QUERN_DEVICE const uint8_t* in_device_memory(const uint8_t* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

// One line of 128 bytes, to the L1 cache or as far as the L2.
QUERN_DEVICE void prefetch(const void* address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }
QUERN_DEVICE void prefetch_far(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// To the L2 cache. The whole warp calls it with the same range, which is of whole 16 bytes.
QUERN_DEVICE void prefetch_for_warp(const uint8_t* start, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x % kWarpLanes == 0 && bytes > 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#else
  QUERN_ROLLED
  for (int offset = threadIdx.x % kWarpLanes * 128; offset < bytes; offset += kWarpLanes * 128)
    prefetch_far(start + offset);
#endif
}

// Of memory that no kernel writes. It is not kept in the L1 cache.
template <int kWords>
QUERN_DEVICE void load_read_only(const uint8_t* place, uint32_t* out) {
  if constexpr (kWords == 4) {
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "l"(place));
  } else if constexpr (kWords == 2) {
    asm volatile("ld.global.nc.L1::no_allocate.v2.u32 {%0,%1}, [%2];" : "=r"(out[0]), "=r"(out[1]) : "l"(place));
  } else {
    asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(out[0]) : "l"(place));
  }
}

// 16 bytes to shared memory. A thread's copies are grouped by its commits, and it waits until at most kPending of its
// groups are unfinished.
QUERN_DEVICE void copy_async(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  const auto shared = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(from) : "memory");
#else
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
#endif
}
QUERN_DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}
template <int kPending>
QUERN_DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// Within two units of the last place, and exact at powers of 2.
QUERN_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
QUERN_DEVICE float fast_inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

QUERN_DEVICE float from_half(uint32_t low_bits) { return __half2float(__ushort_as_half(low_bits)); }
QUERN_DEVICE uint32_t to_halves(float low, float high) {
  const __half2 both = __floats2half2_rn(low, high);
  uint32_t bits = 0;
  memcpy(&bits, &both, sizeof bits);
  return bits;
}
// a * b + c, for two F16s in each.
QUERN_DEVICE uint32_t fma_halves(uint32_t a, uint32_t b, uint32_t c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}
// Byte i of the result is the one of the eight that the low three bits of nibble i name.
QUERN_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  return __byte_perm(low, high, nibbles);
}

#if __CUDA_ARCH__ < 800
// Turing's instructions have half the rows or half the depth.
QUERN_DEVICE void add_half_step(int (&sums)[4], uint32_t upper, uint32_t lower, uint32_t inputs) {
  for (int i = 0; i < 4; i += 2) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(sums[i]), "+r"(sums[i + 1])
        : "r"(i == 0 ? upper : lower), "r"(inputs));
  }
}
#endif

// The matrix instructions multiply 16 rows by a tile of tokens. kernels/lanes.h says which lane has what.
// Operands are [the lane's row][half of a step], or just one half. Those of bytes begin each sum at `start`.
QUERN_DEVICE void multiply_half_step(int (&sums)[4], const uint32_t (&weights)[2], uint32_t inputs, int start) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%7,%7,%7};"
      : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
      : "r"(weights[0]), "r"(weights[1]), "r"(inputs), "r"(start));
#else
  sums[0] = sums[1] = sums[2] = sums[3] = start;
  add_half_step(sums, weights[0], weights[1], inputs);
#endif
}

QUERN_DEVICE void multiply_bytes(int (&sums)[4], const uint32_t (&weights)[2][2], const uint32_t (&inputs)[2],
                                 int start) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%10,%10,%10};"
      : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
      : "r"(weights[0][0]), "r"(weights[1][0]), "r"(weights[0][1]), "r"(weights[1][1]), "r"(inputs[0]), "r"(inputs[1]),
        "r"(start));
#else
  multiply_half_step(sums, {weights[0][0], weights[1][0]}, inputs[0], start);
  add_half_step(sums, weights[0][1], weights[1][1], inputs[1]);
#endif
}

// Adds half a step of F16s to `sums`. Operands are [the lane's row][pair of columns].
QUERN_DEVICE void multiply_halves(float (&sums)[4], const uint32_t (&weights)[2][2], const uint32_t (&inputs)[2]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(weights[0][0]), "r"(weights[1][0]), "r"(weights[0][1]), "r"(weights[1][1]), "r"(inputs[0]), "r"(inputs[1]));
#else
  for (int pair = 0; pair < 2; ++pair) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(weights[0][pair]), "r"(weights[1][pair]), "r"(inputs[pair]));
  }
#endif
}

// Unless a kernel says otherwise, two blocks on a multiprocessor hide each other's waits, with 128 registers a thread.
template <class Body>
constexpr int blocks_together() {
  if constexpr (requires { Body::kBlocksTogether; }) return Body::kBlocksTogether;
  return 2;
}

template <class Body>
__global__ void __launch_bounds__(256, blocks_together<Body>())
    entry(const __grid_constant__ typename Body::Args args) {
  extern __shared__ uint4 shared[];
  let_next_kernel_start();
  Body::run(args, *reinterpret_cast<typename Body::Shared*>(shared));
  // A kernel with nothing to do must not end before the one before it, since the next waits only for this one.
  if (blockIdx.x + blockIdx.y + blockIdx.z == 0) wait_for_inputs();
}

}  // namespace quern::gpu
