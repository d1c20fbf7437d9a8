// Attention's inner loops. In queries times keys a lane is a position, and in weights times values it is a feature, so
// both are the same small GEMM and no sum runs across lanes.
#pragma once

#include "backends/cpu/kernels/math.h"

QUERN_INLINE Floats load_elements(const float* from) { return load(from); }
QUERN_INLINE Floats load_elements(const uint16_t* from) { return load_f16(from); }

// SmallGemm::ahead, as numbers, since a prefetch may go past the end of anything.
struct PageStreams {
  uintptr_t due;
  uintptr_t other;
  uintptr_t pace;

  QUERN_INLINE void fetch(uintptr_t bytes) {
    __builtin_prefetch(bits_as<const void*>(due));
    due += bytes;
  }
  QUERN_INLINE void change_over() { due = std::exchange(other, due); }
};

template <class Element, int kRows, int kVectors>
QUERN_INLINE void add_outer_product(const float* left, int64_t left_stride, const Element* right,
                                    Floats (&sums)[kRows][kVectors]) {
  Floats elements[kVectors];
  QUERN_UNROLL
  for (int v = 0; v < kVectors; ++v) elements[v] = load_elements(right + v * kLanes);
  QUERN_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Floats factor = splat(left[row * left_stride]);
    QUERN_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[row][v] = fma(factor, elements[v], sums[row][v]);
  }
}

template <class Element, int kRows, int kVectors>
QUERN_INLINE void small_tile(const SmallGemm& product, int column, PageStreams& streams) {
  const int64_t columns = product.columns;
  const int out_stride = product.out_stride;
  const int64_t left_stride = product.left_stride;
  float* out = product.out + column;
  Floats sums[kRows][kVectors];
  QUERN_UNROLL
  for (int row = 0; row < kRows; ++row) {
    QUERN_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[row][v] = product.add ? load(out + row * out_stride + v * kLanes) : Floats{};
  }
  const Element* right = static_cast<const Element*>(product.right) + column;
  const float* left = product.left;
  const float* const end = left + product.depth;
  constexpr int kSteps = kPacedElements / (kVectors * kLanes);
  // Unrolling spares prefetches, but with few registers left it would spill. Such a tile is bound by its arithmetic,
  // and keeps to one stream.
  if constexpr (kSteps == 1 || (kVectors > 1 && 2 * kRows * kVectors <= kRegisters)) {
    QUERN_ROLLED
    for (const float* last = left + product.depth / kSteps * kSteps; left < last;) {
      QUERN_UNROLL
      for (int step = 0; step < kSteps; ++step, ++left, right += columns) {
        QUERN_UNROLL
        for (const int turn : {0, kSteps / 2}) {
          if (step != turn) continue;
          streams.fetch(streams.pace);
          streams.change_over();
        }
        add_outer_product(left, left_stride, right, sums);
      }
    }
  }
  QUERN_ROLLED
  for (; left < end; ++left, right += columns) {
    streams.fetch(2 * streams.pace / kSteps);
    add_outer_product(left, left_stride, right, sums);
  }
  streams.change_over();
  QUERN_UNROLL
  for (int row = 0; row < kRows; ++row) {
    QUERN_UNROLL
    for (int v = 0; v < kVectors; ++v) store(out + row * out_stride + v * kLanes, sums[row][v]);
  }
}

template <class Element, int kRows>
void small_gemm(const SmallGemm& product) {
  // Four vectors where they fit beside their sums and one factor.
  constexpr int kVectors = 4 * (kRows + 1) < kRegisters ? 4 : 2;
  // Successive tiles fetch successive parts, so that memory is read in ascending order although the tiles take columns.
  PageStreams streams = {bits_as<uintptr_t>(product.right), bits_as<uintptr_t>(product.right), 0};
  if (product.pace > 0)
    streams = {bits_as<uintptr_t>(product.ahead[0]), bits_as<uintptr_t>(product.ahead[1]),
               static_cast<uintptr_t>(product.pace)};
  int column = 0;
  for (; column + kVectors * kLanes <= product.columns; column += kVectors * kLanes)
    small_tile<Element, kRows, kVectors>(product, column, streams);
  for (; column < product.columns; column += kLanes) small_tile<Element, kRows, 1>(product, column, streams);
}

SoftmaxSums exponentiate(float* scores, int begin, int end) {
  if (end - begin < kKvSplitTokens) {
    for (int i = 0; i < kKvSplitTokens; i += kLanes) {
      const Ints position = lane_numbers() + i;
      store(scores + i, ((position >= begin) & (position < end)) ? load(scores + i) : splat(-kInfinity));
    }
  }
  constexpr int kTogether = 4;
  Floats tops[kTogether] = {splat(-kInfinity), splat(-kInfinity), splat(-kInfinity), splat(-kInfinity)};
  for (int i = 0; i < kKvSplitTokens; i += kTogether * kLanes) {
    QUERN_UNROLL
    for (int v = 0; v < kTogether; ++v) tops[v] = larger(load(scores + i + v * kLanes), tops[v]);
  }
  const float largest = largest_lane<FourFloats>(larger(larger(tops[0], tops[1]), larger(tops[2], tops[3])));
  Floats totals[kParts] = {};
  QUERN_ROLLED
  for (int i = 0; i < kKvSplitTokens; i += kTogether * kLanes) {
    Floats weights[kTogether];
    QUERN_UNROLL
    for (int v = 0; v < kTogether; ++v) weights[v] = load(scores + i + v * kLanes) - largest;
    exp_each(weights);
    QUERN_UNROLL
    for (int v = 0; v < kTogether; ++v) {
      store(scores + i + v * kLanes, weights[v]);
      totals[v % kParts] += weights[v];
    }
  }
  return {largest, sum_of_lanes(totals)};
}

// `count` is a multiple of 16.
void merge(SoftmaxSums& sums, float* values, SoftmaxSums more, const float* more_values, int count) {
  const float largest = larger(sums.largest, more.largest);
  const Floats factors = exp((lane_numbers() == 0 ? splat(sums.largest) : splat(more.largest)) - largest);
  sums = {largest, sums.total * factors[0] + more.total * factors[1]};
  for (int i = 0; i < count; i += kLanes)
    store(values + i, fma(load(values + i), splat(factors[0]), load(more_values + i) * factors[1]));
}
