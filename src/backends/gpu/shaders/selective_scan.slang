#include "recurrence.slangh"

struct SelectiveScan : IRule {
  SelectiveScanArgs* args;

  float3 stage(int row, int head, int index) {
    const int own = head / args.group * args.state.rows + index;
    return {row_of(args.b, row)[own], row_of(args.c, row)[own], 0};
  }

  float advance(int row, int head, int feature, int token, int part, inout float state[kLaneRows]) {
    const float value = row_of(args.values, row)[feature];
    const float step = softplus(row_of(args.step, row)[head] + args.step_bias[head]);
    const float decay = exp(step * args.rates[head]);
    float answer = 0;
    [unroll]
    for (int j = 0; j < kLaneRows; ++j) {
      const float3 given = staged[token][4 * j + part];
      state[j] = fma(state[j], decay, given.x * (step * value));
      answer = fma(state[j], given.y, answer);
    }
    return fma(args.skip[head], value, sum_of_quad(answer)) * silu(row_of(args.gate, row)[feature]);
  }
};

[numthreads(kThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  const SelectiveScan rule = {(SelectiveScanArgs*)constants.arguments};
  run_recurrence(rule, rule.args.state, block, thread);
}
