// A thread's place in its warp and block, and sums across them. Every sum has one fixed tree, so the bits of a token's
// results do not depend on the rest of the batch.
#pragma once

#include "backends/gpu/arguments.h"

namespace quern::gpu {

inline constexpr int kWarps = kBlockThreads / kWarpLanes;

// The mask tells the compiler that this is not negative, which makes divisions cheap.
QUERN_DEVICE int thread() { return static_cast<int>(threadIdx.x & (kBlockThreads - 1)); }
QUERN_DEVICE int lane() { return thread() % kWarpLanes; }
QUERN_DEVICE int warp() { return thread() / kWarpLanes; }

// In a matrix instruction a lane brings one part of the weights of row `line()`, and in a warp of 32 also of the row 8
// below, and that part of token `line()`. Its sum i is for its row i / kLaneTokens and token `lane_token(i)`.
inline constexpr int kLaneRows = kPieces / kWarpLanes;
inline constexpr int kLaneTokens = 4 / kLaneRows;
inline constexpr int kTileTokens = kParts * kLaneTokens;

QUERN_DEVICE int line() { return kWarpLanes == 32 ? lane() / kParts : lane() % kBandRows; }
QUERN_DEVICE int part() { return kWarpLanes == 32 ? lane() % kParts : lane() / kBandRows; }
QUERN_DEVICE int lane_row(int index) { return line() + 8 * index; }
QUERN_DEVICE int lane_token(int sum) { return part() * kLaneTokens + sum % kLaneTokens; }

template <class Number>
QUERN_DEVICE Number smaller(Number a, Number b) {
  return a < b ? a : b;
}
template <class Number>
QUERN_DEVICE Number larger(Number a, Number b) {
  return a > b ? a : b;
}
QUERN_DEVICE int parts_of(int total, int size) { return (total + size - 1) / size; }

QUERN_DEVICE float exchange(float value, int mask) { return __int_as_float(exchange(__float_as_int(value), mask)); }

// Over each aligned run of kRun lanes. All of them get the result.
template <int kRun = kWarpLanes, class Number>
QUERN_DEVICE Number sum_of_lanes(Number value) {
  QUERN_UNROLL
  for (int mask = 1; mask < kRun; mask *= 2) value += exchange(value, mask);
  return value;
}

template <int kRun = kWarpLanes, class Number>
QUERN_DEVICE Number largest_of_lanes(Number value) {
  QUERN_UNROLL
  for (int mask = 1; mask < kRun; mask *= 2) value = larger(value, exchange(value, mask));
  return value;
}

// Over the four lanes that share a row of a matrix instruction.
inline constexpr int kPartDistance = kWarpLanes == 32 ? 1 : kBandRows;

QUERN_DEVICE float sum_of_parts(float value) {
  value += exchange(value, kPartDistance);
  return value + exchange(value, 2 * kPartDistance);
}

QUERN_DEVICE float largest_of_parts(float value) {
  value = fmaxf(value, exchange(value, kPartDistance));
  return fmaxf(value, exchange(value, 2 * kPartDistance));
}

// The threads that work on one row together: a warp, or a whole block.
struct WarpTeam {
  static constexpr int kSize = kWarpLanes;
  QUERN_DEVICE static int rank() { return lane(); }
  QUERN_DEVICE static float sum(float value) { return sum_of_lanes(value); }
};

struct BlockTeam {
  static constexpr int kSize = kBlockThreads;
  float of_warp[kWarps];

  QUERN_DEVICE static int rank() { return thread(); }
  QUERN_DEVICE float sum(float value) {
    value = sum_of_lanes(value);
    __syncthreads();  // the last sum has been read
    if (lane() == 0) of_warp[warp()] = value;
    __syncthreads();
    float total = 0;
    for (const float one : of_warp) total += one;
    return total;
  }
};

// Some words that are moved by as few instructions as their number allows.
template <int kCount>
struct alignas(kCount % 4 == 0   ? 16
               : kCount % 2 == 0 ? 8
                                 : 4) Words {
  uint32_t at[kCount];
};

template <int kCount>
QUERN_DEVICE Words<kCount> load_words(const void* array, int index = 0) {
  return static_cast<const Words<kCount>*>(array)[index];
}

// For weights, which are read once and never written.
template <int kCount>
QUERN_DEVICE Words<kCount> stream_words(const uint8_t* place) {
  constexpr int kTogether = alignof(Words<kCount>) / 4;
  Words<kCount> words;
  QUERN_UNROLL
  for (int i = 0; i < kCount; i += kTogether) load_read_only<kTogether>(place + 4 * i, words.at + i);
  return words;
}

struct alignas(16) Four {
  float at[4];
};

QUERN_DEVICE bool is_aligned(const float* place) { return reinterpret_cast<uintptr_t>(place) % sizeof(Four) == 0; }

// Only the first `count` exist, and the others read as zero.
QUERN_DEVICE Four load_four(const float* place, int count) {
  if (count >= 4 && is_aligned(place)) return *reinterpret_cast<const Four*>(place);
  Four four;
  QUERN_UNROLL
  for (int i = 0; i < 4; ++i) four.at[i] = i < count ? place[i] : 0;
  return four;
}

QUERN_DEVICE void store_four(float* place, int count, const Four& four) {
  if (count >= 4 && is_aligned(place)) {
    *reinterpret_cast<Four*>(place) = four;
    return;
  }
  QUERN_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (i < count) place[i] = four.at[i];
  }
}

QUERN_DEVICE Four& four_at(float* aligned) { return *reinterpret_cast<Four*>(aligned); }
QUERN_DEVICE const Four& four_at(const float* aligned) { return *reinterpret_cast<const Four*>(aligned); }

QUERN_DEVICE float* row_of(Rows rows, int row) { return rows.data + row * rows.stride; }
QUERN_DEVICE float* state_in(uint8_t* slot, int64_t offset) { return reinterpret_cast<float*>(slot + offset); }

// The shared memory that the launch has added after a kernel's own.
template <class Element, class Shared>
QUERN_DEVICE Element* memory_after(Shared& shared) {
  static_assert(sizeof(Shared) % 16 == 0 && sizeof(Shared) <= kFixedSharedBytes);
  return reinterpret_cast<Element*>(&shared + 1);
}

}  // namespace quern::gpu
