// Mamba-2's scan. As in the delta rule, a lane is a value feature, and a few columns of a head's state stay in the L1
// cache for a whole run of tokens.
#pragma once

#include "backends/cpu/kernels/math.h"

template <int kVectors>
void scan_columns(const ScanRun& run, int first_column) {
  const int state_width = run.state_width;
  const int64_t strip = strip_floats(state_width);
  for (int t = 0; t < run.count; ++t) {
    const ScanRun::Token token = run.tokens[t];
    Floats inputs[kVectors];
    Floats sums[kVectors];
    QUERN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int column = std::min(first_column + v * kLanes, run.columns);
      const Floats value = load_up_to(token.value + column, run.columns - column);
      inputs[v] = value * token.step;
      sums[v] = value * run.skip;
    }
    float* state = run.state + first_column / kStripColumns * strip;
    for (int i = 0; i < state_width; ++i, state += kStripColumns) {
      const Floats b = splat(token.b[i]);
      const Floats c = splat(token.c[i]);
      QUERN_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        float* at = state + v * kLanes / kStripColumns * strip + v * kLanes % kStripColumns;
        const Floats row = fma(b, inputs[v], load(at) * token.decay);
        store(at, row);
        sums[v] = fma(c, row, sums[v]);
      }
    }
    QUERN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int column = std::min(first_column + v * kLanes, run.columns);
      const Floats gate = load_up_to(token.gate + column, run.columns - column);
      store_up_to(token.out + column, times_sigmoid(sums[v] * gate, gate), run.columns - column);
    }
  }
}

// Four sums hide the latency of their multiply-adds.
void selective_scan(const ScanRun& run) {
  int column = 0;
  for (; column + 4 * kLanes <= run.columns; column += 4 * kLanes) scan_columns<4>(run, column);
  for (; column < run.columns; column += kStripColumns) scan_columns<kStripColumns / kLanes>(run, column);
}
