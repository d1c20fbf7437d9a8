// The delta rule. A lane is a value feature, and features do not affect each other, so a few columns of a head's state
// stay in the L1 cache for a whole run of tokens.
#pragma once

#include "backends/cpu/kernels/math.h"

// Three arrays of this many are live, and together they cover whole strips.
constexpr int kDeltaVectors = std::max(kRegisters / 8, kStripColumns / kLanes);
constexpr int kDeltaColumns = kDeltaVectors * kLanes;

template <int kVectors>
struct DeltaSums {
  Floats change[kVectors];    // beta (v - S'k), of the token being written
  Floats recalled[kVectors];  // S'k and S'q after the decay, of the token being read for
  Floats answered[kVectors];
};

// One pass over the state applies a token's update and computes S'k and S'q for the next token.
template <bool kWrite, bool kRead, int kVectors>
QUERN_INLINE void sweep(float* state, int width, const DeltaRun::Token& written, const DeltaRun::Token& next,
                        DeltaSums<kVectors>& sums) {
  const float* key = written.key;
  const float* decay = written.decay;
  const float* decayed_key = next.decayed_key;
  const float* decayed_query = next.decayed_query;
  QUERN_UNROLL
  for (int v = 0; v < kVectors; ++v) sums.recalled[v] = sums.answered[v] = Floats{};
  for (int i = 0; i < width; ++i, state += kStripColumns) {
    const Floats factors[4] = {splat(key[i]), splat(decay[i]), splat(decayed_key[i]), splat(decayed_query[i])};
    QUERN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* at = state + v * kLanes / kStripColumns * strip_floats(width) + v * kLanes % kStripColumns;
      Floats row = load(at);
      if constexpr (kWrite) {
        row = fma(factors[0], sums.change[v], row * factors[1]);
        store(at, row);
      }
      if constexpr (kRead) {
        sums.recalled[v] = fma(factors[2], row, sums.recalled[v]);
        sums.answered[v] = fma(factors[3], row, sums.answered[v]);
      }
    }
  }
}

template <int kVectors>
void delta_columns(const DeltaRun& run, int first_column) {
  float* state = run.state + first_column / kStripColumns * strip_floats(run.width);
  DeltaSums<kVectors> sums{};
  sweep<false, true>(state, run.width, run.tokens[0], run.tokens[0], sums);
  for (int t = 0; t < run.count; ++t) {
    const DeltaRun::Token& token = run.tokens[t];
    QUERN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int column = std::min(first_column + v * kLanes, run.width);
      const int left = run.width - column;
      sums.change[v] = (load_up_to(token.value + column, left) - sums.recalled[v]) * token.beta;
      // S'q after the update is S'q before it, plus (k . q) times the change.
      store_up_to(token.out + column, fma(sums.change[v], splat(token.key_dot_query), sums.answered[v]), left);
    }
    if (t + 1 < run.count) {
      sweep<true, true>(state, run.width, token, run.tokens[t + 1], sums);
    } else {
      sweep<true, false>(state, run.width, token, token, sums);
    }
  }
}

void delta_rule(const DeltaRun& run) {
  int column = run.first_strip * kStripColumns;
  const int end = run.end_strip * kStripColumns;
  for (; column + kDeltaColumns <= end && column < run.width; column += kDeltaColumns)
    delta_columns<kDeltaVectors>(run, column);
  for (; column < std::min(end, run.width); column += kStripColumns) delta_columns<kStripColumns / kLanes>(run, column);
}
