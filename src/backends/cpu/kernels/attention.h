// Attention's inner loops. In queries times keys a lane is a position, and in weights times values it is a feature, so
// both are the same small GEMM and no sum runs across lanes.
#pragma once

#include "backends/cpu/kernels/math.h"

QUERN_INLINE Floats load_elements(const float* from) { return load(from); }
QUERN_INLINE Floats load_elements(const uint16_t* from) { return load_f16(from); }

template <class Element, int kRows, int kVectors>
QUERN_INLINE void small_tile(const SmallGemm& product, int column, uintptr_t& ahead, int64_t pace) {
  const int columns = product.columns;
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
  QUERN_ROLLED
  for (const float *left = product.left, *end = left + product.depth; left < end; ++left, right += columns) {
    Floats elements[kVectors];
    QUERN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (v * kLanes % 32 == 0) __builtin_prefetch(bits_as<const void*>(ahead + v * pace));
      elements[v] = load_elements(right + v * kLanes);
    }
    ahead += kVectors * pace;
    QUERN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats factor = splat(left[row * left_stride]);
      QUERN_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[row][v] = fma(factor, elements[v], sums[row][v]);
    }
  }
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
  // Successive tiles fetch successive parts, so that memory is read in order although the tiles take columns.
  auto ahead = bits_as<uintptr_t>(product.ahead_bytes > 0 ? product.ahead : product.right);
  const int vectors = product.depth * (product.columns / kLanes);
  const int64_t pace = (product.ahead_bytes + vectors - 1) / vectors;  // in bytes for each vector
  int column = 0;
  for (; column + kVectors * kLanes <= product.columns; column += kVectors * kLanes)
    small_tile<Element, kRows, kVectors>(product, column, ahead, pace);
  for (; column < product.columns; column += kLanes) small_tile<Element, kRows, 1>(product, column, ahead, pace);
}

SoftmaxSums exponentiate(float* scores, int begin, int end) {
  if (end - begin < kKvSplitTokens) {
    for (int i = 0; i < kKvSplitTokens; i += kLanes) {
      const Ints position = lane_numbers() + i;
      store(scores + i, ((position >= begin) & (position < end)) ? load(scores + i) : splat(-kInfinity));
    }
  }
  Floats top = splat(-kInfinity);
  for (int i = 0; i < kKvSplitTokens; i += kLanes) top = larger(load(scores + i), top);
  const float largest = largest_lane<FourFloats>(top);
  Floats totals[kParts] = {};
  for (int i = 0; i < kKvSplitTokens;) {
    QUERN_UNROLL
    for (int part = 0; part < kParts; ++part, i += kLanes) {
      const Floats weights = exp(load(scores + i) - largest);
      store(scores + i, weights);
      totals[part] += weights;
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
