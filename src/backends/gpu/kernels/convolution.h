// The causal convolution. One launch serves all sequences.
#pragma once

#include "backends/gpu/kernels/quantize.h"

namespace quern::gpu {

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
    Four sums = args.bias != nullptr ? load_four(args.bias + place.channel, place.count) : Four{};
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

}  // namespace quern::gpu
