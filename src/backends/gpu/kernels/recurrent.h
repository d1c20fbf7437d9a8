// The recurrences. One launch serves all sequences, and state stays on the chip across a span's tokens.
#pragma once

#include "backends/gpu/kernels/quantize.h"

namespace quern::gpu {

QUERN_DEVICE float* state_in(uint8_t* slot, int64_t offset) { return reinterpret_cast<float*>(slot + offset); }

// Calls `save(slot)` for each slot that should hold the state after the span's first `tokens` tokens.
template <class Save>
QUERN_DEVICE void save_if_due(const SpanInfo& span, int tokens, int& next_snapshot, const Save& save) {
  while (next_snapshot < span.snapshot_count && span.snapshots[next_snapshot].tokens == tokens)
    save(span.snapshots[next_snapshot++].slot);
  if (tokens == span.tokens) save(span.slot);
}

// A block takes some channels through a whole span, so `out` may be `in`. A thread has four channels of a few tokens.
// Shared memory holds a pass's gated inputs as [token][channel], after the `taps - 1` that came before them.
struct CausalConv1d {
  using Args = CausalConv1dArgs;
  struct alignas(16) Shared {};

  struct Place {
    int channel;
    int count;  // of its four channels that exist
    int first_token;
    int token_stride;
    float* inputs;  // its channels of the first row
  };

  QUERN_DEVICE static Four gate_of(Rows gate, int row, const Place& place) {
    return gate.data != nullptr ? load_four(row_of(gate, row) + place.channel, place.count) : Four{{1, 1, 1, 1}};
  }

  // The state after the pass's first `tokens`.
  QUERN_DEVICE static void save(const Args& args, const Place& place, int tokens, uint8_t* slot) {
    for (int age = place.first_token; age < args.taps - 1; age += place.token_stride) {
      store_four(state_in(slot, args.state_offset) + age * args.channels + place.channel, place.count,
                 four_at(place.inputs + (tokens + args.taps - 2 - age) * args.block_channels));
    }
  }

  QUERN_DEVICE static Four causal_conv1d(const Args& args, const Place& place, int token, const Four& gate) {
    Four sums = {};
    for (int tap = 0; tap < args.taps; ++tap) {
      const Four weights = load_four(args.weights + tap * args.channels + place.channel, place.count);
      const Four inputs = four_at(place.inputs + (token + tap) * args.block_channels);
      QUERN_UNROLL
      for (int i = 0; i < 4; ++i) sums.at[i] = fmaf(weights.at[i], inputs.at[i], sums.at[i]);
    }
    return times(activate(sums, args.activation), gate);
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    if (static_cast<int>(blockIdx.x) >= args.batch->spans.count) return;
    const SpanInfo span = args.batch->spans.at[blockIdx.x];
    const int across = args.block_channels / 4;
    const int channel = blockIdx.y * args.block_channels + thread() % across * 4;
    const Place place = {channel, args.channels - channel, thread() / across, kBlockThreads / across,
                         memory_after<float>(shared) + thread() % across * 4};
    const auto input = [&](int index) -> Four& { return four_at(place.inputs + index * args.block_channels); };
    const int earlier = args.taps - 1;
    const int pass_tokens = kCausalConv1dTokens * place.token_stride;
    // Only this op writes its state, so that can be read while the kernel before is running.
    for (int age = place.first_token; age < earlier; age += place.token_stride) {
      input(earlier - 1 - age) = load_four(state_in(span.slot, args.state_offset) + age * args.channels + channel,
                                           span.position > 0 ? place.count : 0);
    }
    for (int tap = place.first_token; tap < args.taps && place.count > 0; tap += place.token_stride)
      prefetch(args.weights + tap * args.channels + channel);
    wait_for_inputs();

    int snapshot = 0;
    for (int first = 0; first < span.tokens; first += pass_tokens) {
      const int tokens = smaller(span.tokens - first, pass_tokens);
      Four given[kCausalConv1dTokens][2];
      Four gates[kCausalConv1dTokens];
      QUERN_UNROLL
      for (int i = 0; i < kCausalConv1dTokens; ++i) {
        const int row = span.first_row + first + smaller(place.first_token + i * place.token_stride, tokens - 1);
        given[i][0] = load_four(row_of(args.in, row) + channel, place.count);
        given[i][1] = gate_of(args.in_gate, row, place);
        gates[i] = gate_of(args.out_gate, row, place);
      }
      QUERN_UNROLL
      for (int i = 0; i < kCausalConv1dTokens; ++i)
        input(earlier + place.first_token + i * place.token_stride) = times(given[i][0], given[i][1]);
      __syncthreads();
      QUERN_UNROLL
      for (int i = 0; i < kCausalConv1dTokens; ++i) {
        if (i * place.token_stride >= tokens) break;
        const int token = place.first_token + i * place.token_stride;
        write_output(args.out, span.first_row + first + token, channel, token < tokens ? place.count : 0,
                     causal_conv1d(args, place, token, gates[i]));
      }
      for (; snapshot < span.snapshot_count && span.snapshots[snapshot].tokens <= first + tokens; ++snapshot)
        save(args, place, span.snapshots[snapshot].tokens - first, span.snapshots[snapshot].slot);
      if (first + tokens == span.tokens) return save(args, place, tokens, span.slot);
      __syncthreads();
      for (int i = place.first_token; i < earlier; i += place.token_stride) input(i) = input(pass_tokens + i);
      __syncthreads();
    }
  }
};

// Eight lanes share a column of a head's state. Each warp stages one token's query, key and decays, and then all go
// through those tokens.
struct DeltaRule {
  static constexpr int kColumnLanes = kBlockThreads / kDeltaColumns;
  static constexpr int kPerLane = kMaxDeltaWidth / kColumnLanes;

  using Args = DeltaRuleArgs;
  struct Token {
    float query[kMaxDeltaWidth];
    float key[kMaxDeltaWidth];
    float decay[kMaxDeltaWidth];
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
    for (int i = lane(); i < kMaxDeltaWidth; i += kWarpLanes) out[i] = i < width ? in[i] * factor : 0;
  }

  QUERN_DEVICE static void stage(const Args& args, int row, Token& token) {
    const int width = args.width;
    const int head = blockIdx.y;
    const int first = head % args.key_heads * width;
    stage_unit(row_of(args.queries, row) + first, width, 1 / sqrtf(width), token.query);
    stage_unit(row_of(args.keys, row) + first, width, 1, token.key);
    for (int i = lane(); i < kMaxDeltaWidth; i += kWarpLanes) {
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
    if (static_cast<int>(blockIdx.x) >= args.batch->spans.count) return;
    const SpanInfo span = args.batch->spans.at[blockIdx.x];
    const int column = blockIdx.z * kDeltaColumns + thread() / kColumnLanes;
    const int feature = blockIdx.y * args.width + column;
    const int first = thread() % kColumnLanes;
    const int own_features = column < args.width ? parts_of(args.width - first, kColumnLanes) : 0;
    const int64_t offset = args.state_offset + sizeof(float) * (feature * args.width + first);
    float state[kPerLane];
    QUERN_UNROLL
    for (int j = 0; j < kPerLane; ++j)
      state[j] = j < own_features && span.position > 0 ? state_in(span.slot, offset)[j * kColumnLanes] : 0;

    wait_for_inputs();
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
