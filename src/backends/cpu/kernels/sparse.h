// What sparse attention needs beyond attention's own kernels.
#pragma once

#include "backends/cpu/kernels/math.h"

void add_rectified(const float* products, const float* weights, int rows, float* sums) {
  for (int i = 0; i < kPageTokens; i += kLanes) {
    Floats sum = load(sums + i);
    for (int row = 0; row < rows; ++row)
      sum = fma(larger(Floats{}, load(products + row * kPageTokens + i)), splat(weights[row]), sum);
    store(sums + i, sum);
  }
}

void pool(const float* in, const float* gates, int count, const PoolSums& sums, float* averages) {
  for (int i = 0, left = count; left > 0; i += kLanes, left -= kLanes) {
    const Floats gate = load_up_to(gates + i, left);
    const Floats before = load_up_to(sums.largest + i, left);
    const Floats largest = larger(before, gate);
    Floats factors[2] = {before - largest, gate - largest};
    exp_each(factors);
    const Floats total = fma(load_up_to(sums.total + i, left), factors[0], factors[1]);
    const Floats sum = fma(load_up_to(sums.sum + i, left), factors[0], load_up_to(in + i, left) * factors[1]);
    store_up_to(sums.largest + i, largest, left);
    store_up_to(sums.total + i, total, left);
    store_up_to(sums.sum + i, sum, left);
    store_up_to(averages + i, sum / total, left);
  }
}
