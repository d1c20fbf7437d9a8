// The recurrences. One launch serves all sequences, and state stays in registers across a span's tokens.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

QUERN_DEVICE float* state_in(uint8_t* slot, int64_t offset) { return reinterpret_cast<float*>(slot + offset); }

// Calls `save(slot)` for each slot that should hold the state after the span's first `tokens` tokens.
template <class Save>
QUERN_DEVICE void save_if_due(const SpanInfo& span, int tokens, int& next_snapshot, const Save& save) {
  while (next_snapshot < span.snapshot_count && span.snapshots[next_snapshot].tokens == tokens)
    save(span.snapshots[next_snapshot++].slot);
  if (tokens == span.tokens) save(span.slot);
}

// A thread is a channel. The grid is (spans, channels / kBlockThreads).
struct Convolve {
  using Args = ConvolveArgs;
  struct Shared {};
  // Tokens whose loads are in flight together. The compiler cannot arrange that, since `out` may be `in`.
  static constexpr int kAhead = 8;

  QUERN_DEVICE static void run(const Args& args, Shared& /*shared*/) {
    const SpanInfo span = args.spans[blockIdx.x];
    const int channel = blockIdx.y * kBlockThreads + thread();
    if (span.tokens == 0 || channel >= args.channels) return;
    // Index 0 is the newest.
    float weights[kMostTaps];
    float inputs[kMostTaps];
    const float* state = state_in(span.slot, args.state_offset) + channel;
    QUERN_UNROLL
    for (int age = 0; age < kMostTaps; ++age) {
      weights[age] = age < args.taps ? args.weights[(args.taps - 1 - age) * args.channels + channel] : 0;
      inputs[age] = age < args.taps - 1 && span.position > 0 ? state[age * args.channels] : 0;
    }
    int next_snapshot = 0;
    for (int first = 0; first < span.tokens; first += kAhead) {
      float given[kAhead];
      float gates[kAhead];
      QUERN_UNROLL
      for (int i = 0; i < kAhead; ++i) {
        const int row = span.first_row + smaller(first + i, span.tokens - 1);
        given[i] =
            row_of(args.in, row)[channel] * (args.in_gate.data != nullptr ? row_of(args.in_gate, row)[channel] : 1);
        gates[i] = args.out_gate.data != nullptr ? row_of(args.out_gate, row)[channel] : 1;
      }
      QUERN_UNROLL
      for (int i = 0; i < kAhead; ++i) {
        if (first + i >= span.tokens) break;
        float sum = 0;
        QUERN_UNROLL
        for (int age = kMostTaps - 1; age >= 0; --age) {
          inputs[age] = age > 0 ? inputs[age - 1] : given[i];
          if (age < args.taps) sum = fmaf(weights[age], inputs[age], sum);
        }
        row_of(args.out, span.first_row + first + i)[channel] = activate(sum, args.activation) * gates[i];
        save_if_due(span, first + i + 1, next_snapshot, [&](uint8_t* slot) {
          QUERN_UNROLL
          for (int age = 0; age < kMostTaps - 1; ++age) {
            if (age < args.taps - 1) state_in(slot, args.state_offset)[age * args.channels + channel] = inputs[age];
          }
        });
      }
    }
  }
};

// Eight lanes share a column of a head's state. Each warp stages one token's query, key and decays, and then all go
// through those tokens.
struct DeltaRule {
  static constexpr int kColumnLanes = kBlockThreads / kDeltaColumns;
  static constexpr int kPerLane = kMostDeltaWidth / kColumnLanes;

  using Args = DeltaRuleArgs;
  struct Token {
    float query[kMostDeltaWidth];
    float key[kMostDeltaWidth];
    float decay[kMostDeltaWidth];
    float value[kDeltaColumns];
    float beta;
  };
  struct Shared {
    Token tokens[kWarps];
  };

  QUERN_DEVICE static void stage_unit(const float* in, int width, float factor, float* out) {
    float squares = 0;
    for (int i = lane(); i < width; i += kWarpLanes) squares = fmaf(in[i], in[i], squares);
    factor /= sqrtf(sum_of_lanes(squares) + 1e-6F);
    for (int i = lane(); i < kMostDeltaWidth; i += kWarpLanes) out[i] = i < width ? in[i] * factor : 0;
  }

  QUERN_DEVICE static void stage(const Args& args, int row, Token& token) {
    const int width = args.width;
    const int head = blockIdx.y;
    const int first = head % args.key_heads * width;
    stage_unit(row_of(args.queries, row) + first, width, 1 / sqrtf(width), token.query);
    stage_unit(row_of(args.keys, row) + first, width, 1, token.key);
    for (int i = lane(); i < kMostDeltaWidth; i += kWarpLanes) {
      const int index = args.gate_per_feature ? head * width + smaller(i, width - 1) : head;
      const float gate = row_of(args.gate, row)[index] + (args.gate_bias != nullptr ? args.gate_bias[index] : 0);
      const float rate = args.rates[head];
      token.decay[i] = expf(args.has_floor ? args.floor * sigmoid(-rate * gate) : rate * softplus(gate));
    }
    const int column = blockIdx.z * kDeltaColumns + lane();
    if (lane() < kDeltaColumns)
      token.value[lane()] = column < width ? row_of(args.values, row)[head * width + column] : 0;
    if (lane() == 0) token.beta = sigmoid(row_of(args.beta, row)[head]);
  }

  // Returns the column's output.
  QUERN_DEVICE static float advance(const Token& token, float (&state)[kPerLane]) {
    const int first = thread() % kColumnLanes;
    float recalled = 0;
    QUERN_UNROLL
    for (int j = 0; j < kPerLane; ++j) {
      state[j] *= token.decay[first + j * kColumnLanes];
      recalled = fmaf(state[j], token.key[first + j * kColumnLanes], recalled);
    }
    const float change = token.beta * (token.value[thread() / kColumnLanes] - sum_of_lanes<kColumnLanes>(recalled));
    float answer = 0;
    QUERN_UNROLL
    for (int j = 0; j < kPerLane; ++j) {
      state[j] = fmaf(token.key[first + j * kColumnLanes], change, state[j]);
      answer = fmaf(state[j], token.query[first + j * kColumnLanes], answer);
    }
    return sum_of_lanes<kColumnLanes>(answer);
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const SpanInfo span = args.spans[blockIdx.x];
    if (span.tokens == 0) return;
    const int column = blockIdx.z * kDeltaColumns + thread() / kColumnLanes;
    const int feature = blockIdx.y * args.width + column;
    const int first = thread() % kColumnLanes;
    const int own_features = column < args.width ? parts_of(args.width - first, kColumnLanes) : 0;
    const int64_t offset = args.state_offset + sizeof(float) * (feature * args.width + first);
    float state[kPerLane];
    QUERN_UNROLL
    for (int j = 0; j < kPerLane; ++j)
      state[j] = j < own_features && span.position > 0 ? state_in(span.slot, offset)[j * kColumnLanes] : 0;

    int next_snapshot = 0;
    for (int t = 0; t < span.tokens; ++t) {
      if (t % kWarps == 0) {
        __syncthreads();
        if (t + warp() < span.tokens) stage(args, span.first_row + t + warp(), shared.tokens[warp()]);
        __syncthreads();
      }
      const float answer = advance(shared.tokens[t % kWarps], state);
      if (first == 0 && column < args.width) row_of(args.out, span.first_row + t)[feature] = answer;
      save_if_due(span, t + 1, next_snapshot, [&](uint8_t* slot) {
        QUERN_UNROLL
        for (int j = 0; j < kPerLane; ++j) {
          if (j < own_features) state_in(slot, offset)[j * kColumnLanes] = state[j];
        }
      });
    }
  }
};

}  // namespace quern::gpu
