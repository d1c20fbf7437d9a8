#include "recurrence.slangh"

struct DeltaRule : IRule {
  DeltaRuleArgs* args;

  // The query, the key and the decay.
  float3 stage(int row, int head, int index) {
    const int width = args.state.rows;
    const int own = head / args.group % args.key_heads * width + index;
    const int gate_index = args.gate_per_feature ? head * width + index : head;
    const float gate = row_of(args.gate, row)[gate_index] + or_else(args.gate_bias, gate_index, 0);
    const float rate = args.rates[head];
    return {row_of(args.queries, row)[own], row_of(args.keys, row)[own],
            exp(args.has_floor ? args.floor * sigmoid(-rate * gate) : rate * softplus(gate))};
  }

  // The query and the key are brought to unit length after their sums.
  float advance(int row, int head, int feature, int token, int part, inout float state[kLaneRows]) {
    float recalled = 0;
    float2 squares = 0;
    [unroll]
    for (int j = 0; j < kLaneRows; ++j) {
      const float3 given = staged[token][4 * j + part];
      state[j] *= given.z;
      recalled = fma(state[j], given.y, recalled);
      squares = fma(given.xy, given.xy, squares);
    }
    const float2 units = rsqrt(float2(sum_of_quad(squares.x), sum_of_quad(squares.y)) + 1e-6);
    const float change = sigmoid(row_of(args.beta, row)[head]) * units.y *
                         (row_of(args.values, row)[feature] - sum_of_quad(recalled) * units.y);
    float answer = 0;
    [unroll]
    for (int j = 0; j < kLaneRows; ++j) {
      const float3 given = staged[token][4 * j + part];
      state[j] = fma(given.y, change, state[j]);
      answer = fma(state[j], given.x, answer);
    }
    return sum_of_quad(answer) * units.x * rsqrt(float(args.state.rows));
  }
};

[numthreads(kThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  const DeltaRule rule = {(DeltaRuleArgs*)constants.arguments};
  run_recurrence(rule, rule.args.state, block, thread);
}
