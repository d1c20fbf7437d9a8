// What the kernels need from the hardware, emulated for warps of QUERN_WARP_LANES: as NVIDIA's with 32, and as AMD's
// with 64. The matrix instructions are written from the manuals' fragment layouts, not from what the kernels expect.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "base/half.h"
#include "gpu_emulator/block.h"

#define QUERN_DEVICE inline
#define QUERN_UNROLL
#define QUERN_ROLLED

namespace quern::gpu {

inline constexpr int kWarpLanes = QUERN_WARP_LANES;
// As gfx90a's matrix instructions do.
inline constexpr bool kFlushesSubnormals = kWarpLanes == 64;

inline const emulator::Index& blockIdx = emulator::block_index;
inline const emulator::Index& gridDim = emulator::grid_size;
// Makes the byte products wrong, for tests of the self-check.
inline bool miscalculates = false;

inline constexpr struct {
  struct {
    operator int() const { return emulator::current_thread; }
  } x;
} threadIdx = {};

inline void __syncthreads() { emulator::wait_for_block(); }
inline int atomicAdd(int* total, int more) { return std::exchange(*total, *total + more); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline float cospif(float x) { return std::cos(std::numbers::pi * x); }
inline float sinpif(float x) { return std::sin(std::numbers::pi * x); }

inline int own_lane() { return emulator::current_thread % kWarpLanes; }
inline void sync_warp() { emulator::meet_warp({}); }
inline void limit_reordering() {}
inline int exchange(int value, int lane_mask) {
  return emulator::meet_warp({static_cast<uint32_t>(value)})[own_lane() ^ lane_mask][0];
}
inline int same_in_warp(int value) { return emulator::meet_warp({static_cast<uint32_t>(value)})[0][0]; }

using emulator::commit_copies;
using emulator::wait_for_inputs;
inline int arrive(int* count) { return atomicAdd(count, 1); }

inline const uint8_t* in_device_memory(const uint8_t* address) { return address; }

// Real reads, so that a sanitizer checks the addresses.
inline void prefetch(const void* address) { static_cast<void>(*static_cast<const volatile char*>(address)); }
inline void prefetch_far(const void* address) { prefetch(address); }
inline void prefetch_for_warp(const uint8_t* start, int bytes) {
  if (bytes <= 0) return;
  prefetch(start);
  prefetch(start + bytes - 1);
}

// A GPU faults on a wide access that is not aligned.
inline void require_alignment(const void* address, int bytes) {
  if (reinterpret_cast<uintptr_t>(address) % bytes != 0) std::abort();
}

template <int kWords>
void load_read_only(const uint8_t* place, uint32_t* out) {
  require_alignment(place, 4 * kWords);
  std::memcpy(out, place, 4 * kWords);
}

inline void copy_async(void* to, const void* from) {
  require_alignment(to, 16);
  require_alignment(from, 16);
  emulator::copy_async(to, from, 16);
}
template <int kPending>
void wait_for_copies() {
  emulator::wait_for_copies(kPending);
}

inline float fast_exp2(float x) { return x < -126 ? 0 : std::exp2(x); }
inline float fast_inverse(float x) { return 1 / x; }
inline float from_half(uint32_t low_bits) { return f16_to_float(low_bits); }
inline uint32_t to_halves(float low, float high) { return float_to_f16(low) | uint32_t{float_to_f16(high)} << 16; }
inline uint32_t fma_halves(uint32_t a, uint32_t b, uint32_t c) {
  const auto at = [&](int shift) {
    return std::fma(from_half(a >> shift), from_half(b >> shift), from_half(c >> shift));
  };
  return to_halves(at(0), at(16));
}

inline uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  uint32_t picked = 0;
  for (int i = 0; i < 4; ++i)
    picked |= ((low | uint64_t{high} << 32) >> (8 * (nibbles >> (4 * i) & 7)) & 255) << (8 * i);
  return picked;
}

inline int byte_of(uint32_t word, int index) {
  return static_cast<int8_t>(word >> (8 * index)) + (miscalculates ? 9 : 0);
}
inline float half_of(uint32_t word, int index) {
  const uint16_t half = word >> (16 * index);
  return kFlushesSubnormals && (half & 0x7C00) == 0 ? 0 : f16_to_float(half);
}

#if QUERN_WARP_LANES == 32
// PTX's mma.m16n8kK. Lanes bring a0 to a3 and then b0 and b1, each with `packed` elements. Lane 4g + t has:
//   in a_i, row g + 8 (i % 2) from column packed (t + 4 (i / 2)) on;
//   in b_i, column g from row packed (t + 4 i) on;
//   in c_i, row g + 8 (i / 2) and column 2t + i % 2.
template <int kDepth, int kPacked, auto element, class Number>
[[gnu::noinline]] void mma(Number (&c)[4], const emulator::Brought& registers) {
  const emulator::Brought* lanes = emulator::meet_warp(registers);
  for (int i = 0; i < 4; ++i) {
    const int row = own_lane() / 4 + 8 * (i / 2);
    const int column = own_lane() % 4 * 2 + i % 2;
    for (int k = 0; k < kDepth; k += kPacked) {
      const uint32_t a = lanes[row % 8 * 4 + k / kPacked % 4][row / 8 + k / kPacked / 4 * 2];
      const uint32_t b = lanes[column * 4 + k / kPacked % 4][4 + k / kPacked / 4];
      for (int j = 0; j < kPacked; ++j) c[i] += element(a, j) * element(b, j);
    }
  }
}

inline void multiply_bytes(int (&sums)[4], const uint32_t (&weights)[2][2], const uint32_t (&inputs)[2], int start) {
  std::ranges::fill(sums, start);
  mma<32, 4, byte_of>(sums, {weights[0][0], weights[1][0], weights[0][1], weights[1][1], inputs[0], inputs[1]});
}
inline void multiply_half_step(int (&sums)[4], const uint32_t (&weights)[2], uint32_t inputs, int start) {
  std::ranges::fill(sums, start);
  mma<16, 4, byte_of>(sums, {weights[0], weights[1], 0, 0, inputs});
}
inline void multiply_halves(float (&sums)[4], const uint32_t (&weights)[2][2], const uint32_t (&inputs)[2]) {
  mma<16, 2, half_of>(sums, {weights[0][0], weights[1][0], weights[0][1], weights[1][1], inputs[0], inputs[1]});
}
#else
// CDNA's mfma 16x16x16. Lanes bring two words of A and then two of B. Lane 16q + n has A's row n and B's column n from
// element 4q on, and in c_i, row 4q + i and column n.
template <int kPacked, auto element, class Number>
[[gnu::noinline]] void mfma(Number (&c)[4], const emulator::Brought& registers) {
  const emulator::Brought* lanes = emulator::meet_warp(registers);
  for (int i = 0; i < 4; ++i) {
    const int row = own_lane() / 16 * 4 + i;
    const int column = own_lane() % 16;
    for (int k = 0; k < 16; ++k) {
      c[i] += element(lanes[k / 4 * 16 + row][k % 4 / kPacked], k % kPacked) *
              element(lanes[k / 4 * 16 + column][2 + k % 4 / kPacked], k % kPacked);
    }
  }
}

inline void multiply_half_step(int (&sums)[4], const uint32_t (&weights)[1], uint32_t inputs, int start) {
  std::ranges::fill(sums, start);
  mfma<4, byte_of>(sums, {inputs, 0, weights[0]});
}
inline void multiply_bytes(int (&sums)[4], const uint32_t (&weights)[1][2], const uint32_t (&inputs)[2], int start) {
  multiply_half_step(sums, {weights[0][0]}, inputs[0], start);
  mfma<4, byte_of>(sums, {inputs[1], 0, weights[0][1]});
}
inline void multiply_halves(float (&sums)[4], const uint32_t (&weights)[1][2], const uint32_t (&inputs)[2]) {
  mfma<2, half_of>(sums, {inputs[0], inputs[1], weights[0][0], weights[0][1]});
}
#endif

}  // namespace quern::gpu
