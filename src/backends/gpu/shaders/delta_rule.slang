#include "recurrence.slangh"

struct DeltaRule : IRule {
  DeltaRuleArgs* args;

  // The query, the key and the decay.
  float3 stage(int row, int head, int index) {
    const int width = args.state.rows;
    const int own = head / args.group % args.key_heads * width + index;
    const int gate_index = args.gate_per_feature ? head * width + index : head;
    const float gate = row_of(args.gate, row)[gate_index] + or_else(args.gate_bias, gate_index, 0.0);
    const float rate = args.rates[head];
    return {row_of(args.queries, row)[own], row_of(args.keys, row)[own],
            exp(args.has_floor ? args.floor * sigmoid(-rate * gate) : rate * softplus(gate))};
  }

  // The query and the key are brought to unit length after their sums. The change's share of the answer comes from their
  // dot product, so that only the key is needed twice.
  float advance(int row, int head, int feature, int token, int part, inout float state[kLaneRows]) {
    float2 recalled = 0;  // by the query and by the key
    float3 products = 0;  // of each with itself, and with each other
    [unroll]
    for (int j = 0; j < kLaneRows; ++j) {
      const float3 given = staged[token][4 * j + part];
      state[j] *= given.z;
      recalled = fma(float2(state[j]), given.xy, recalled);
      products = fma(given.xyx, given.xyy, products);
    }
    const float2 units = rsqrt(float2(sum_of_quad(products.x), sum_of_quad(products.y)) + 1e-6);
    const float change = sigmoid(row_of(args.beta, row)[head]) * units.y *
                         (row_of(args.values, row)[feature] - sum_of_quad(recalled.y) * units.y);
    [unroll]
    for (int j = 0; j < kLaneRows; ++j) state[j] = fma(staged[token][4 * j + part].y, change, state[j]);
    return sum_of_quad(fma(change, products.z, recalled.x)) * units.x * rsqrt(float(args.state.rows));
  }
};

[numthreads(kThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  const DeltaRule rule = {(DeltaRuleArgs*)constants.arguments};
  run_recurrence(rule, rule.args.state, block, thread);
}
