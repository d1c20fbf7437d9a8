// The causal convolution. A thread takes one channel through a whole span, so `out` may be `in`.
#include "activations.slangh"

// `inputs` has the newest first, as the state does.
void save(CausalConv1dArgs* args, uint64_t slot, int channel, float inputs[kMaxTaps]) {
  [unroll]
  for (int age = 0; age < kMaxTaps; ++age) {
    if (age < args.taps - 1) ((float*)(slot + args.state_offset))[age * args.channels + channel] = inputs[age];
  }
}

float gate_of(Rows gate, int row, int channel) { return gate.data != nullptr ? row_of(gate, row)[channel] : 1; }

[numthreads(kWarpLanes, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  CausalConv1dArgs* args = (CausalConv1dArgs*)constants.arguments;
  const int channel = block.y * kWarpLanes + thread;
  if (block.x >= args.batch.spans.count || channel >= args.channels) return;
  const SpanInfo span = args.batch.spans.at[block.x];
  const int taps = args.taps;
  float* state = (float*)(span.slot + args.state_offset);
  float inputs[kMaxTaps];
  float weights[kMaxTaps];
  [unroll]
  for (int age = 0; age < kMaxTaps; ++age) {
    inputs[age] = age < taps - 1 && span.position > 0 ? state[age * args.channels + channel] : 0;
    weights[age] = age < taps ? args.weights[(taps - 1 - age) * args.channels + channel] : 0;
  }

  int snapshot = 0;
  for (int t = 0; t < span.tokens; ++t) {
    const int row = span.first_row + t;
    [unroll]
    for (int age = kMaxTaps - 1; age > 0; --age) inputs[age] = inputs[age - 1];
    inputs[0] = row_of(args.in_, row)[channel] * gate_of(args.in_gate, row, channel);
    float sum = or_else(args.bias, channel, 0.0);
    [unroll]
    for (int age = 0; age < kMaxTaps; ++age) {
      if (age < taps) sum = fma(weights[age], inputs[age], sum);
    }
    row_of(args.out_.rows, row)[channel] = activate(sum, args.activation) * gate_of(args.out_gate, row, channel);
    for (; snapshot < span.snapshot_count && span.snapshots[snapshot].tokens == t + 1; ++snapshot)
      save(args, span.snapshots[snapshot].slot, channel, inputs);
  }
  save(args, span.slot, channel, inputs);
}
