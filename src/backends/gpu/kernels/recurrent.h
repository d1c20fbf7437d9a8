// The recurrences whose state is a matrix for each head. One launch serves all sequences, and state stays in registers
// across a span's tokens.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

// Eight lanes share a column of a head's state, and take its rows in turn.
inline constexpr int kColumnLanes = kBlockThreads / kStateColumns;
inline constexpr int kLaneStateRows = kMaxStateRows / kColumnLanes;

QUERN_DEVICE int state_row(int index) { return thread() % kColumnLanes + index * kColumnLanes; }
QUERN_DEVICE int block_column() { return thread() / kColumnLanes; }

// Of a row with a number for each column of each head, that of the block's column `lane()`.
QUERN_DEVICE float of_lane_column(const MatrixStateArgs& state, const float* row) {
  const int column = blockIdx.z * kStateColumns + lane();
  return column < state.columns ? row[blockIdx.y * state.columns + column] : 0;
}

// Each warp puts what one token needs in shared memory, with `Rule::stage`. Then all go through those tokens, with
// `Rule::advance`, which returns a column's result.
template <class Rule>
struct Recurrence {
  using Args = typename Rule::Args;
  struct Shared {
    typename Rule::Token tokens[kWarps];
  };

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const MatrixStateArgs& shape = args.state;
    if (static_cast<int>(blockIdx.x) >= shape.batch->spans.count) return;
    const SpanInfo span = shape.batch->spans.at[blockIdx.x];
    const int column = blockIdx.z * kStateColumns + block_column();
    const int feature = blockIdx.y * shape.columns + column;
    const int own_rows = column < shape.columns ? parts_of(shape.rows - state_row(0), kColumnLanes) : 0;
    const int64_t offset = shape.offset + sizeof(float) * (feature * shape.rows + state_row(0));
    float state[kLaneStateRows];
    QUERN_UNROLL
    for (int j = 0; j < kLaneStateRows; ++j)
      state[j] = j < own_rows && span.position > 0 ? state_in(span.slot, offset)[j * kColumnLanes] : 0;
    const auto save = [&](uint8_t* slot) {
      QUERN_UNROLL
      for (int j = 0; j < kLaneStateRows; ++j) {
        if (j < own_rows) state_in(slot, offset)[j * kColumnLanes] = state[j];
      }
    };

    wait_for_inputs();
    int snapshot = 0;
    for (int t = 0; t < span.tokens; ++t) {
      if (t % kWarps == 0) {
        __syncthreads();
        if (t + warp() < span.tokens) Rule::stage(args, span.first_row + t + warp(), shared.tokens[warp()]);
        __syncthreads();
      }
      const float result = Rule::advance(shared.tokens[t % kWarps], state);
      if (state_row(0) == 0 && column < shape.columns) row_of(shape.out, span.first_row + t)[feature] = result;
      while (snapshot < span.snapshot_count && span.snapshots[snapshot].tokens == t + 1)
        save(span.snapshots[snapshot++].slot);
    }
    save(span.slot);
  }
};

struct DeltaRule {
  using Args = DeltaRuleArgs;
  struct Token {
    float query[kMaxStateRows];
    float key[kMaxStateRows];
    float decay[kMaxStateRows];
    float value[kStateColumns];
    float beta;
  };

  QUERN_DEVICE static void stage_unit(const float* in, int width, float factor, float* out) {
    float squares = 0;
    for (int i = lane(); i < width; i += kWarpLanes) squares = fmaf(in[i], in[i], squares);
    factor /= sqrtf(sum_of_lanes(squares) + 1e-6F);
    for (int i = lane(); i < kMaxStateRows; i += kWarpLanes) out[i] = i < width ? in[i] * factor : 0;
  }

  QUERN_DEVICE static void stage(const Args& args, int row, Token& token) {
    const int width = args.state.rows;
    const int head = blockIdx.y;
    const int first = head / args.group % args.key_heads * width;
    stage_unit(row_of(args.queries, row) + first, width, 1 / sqrtf(width), token.query);
    stage_unit(row_of(args.keys, row) + first, width, 1, token.key);
    for (int i = lane(); i < kMaxStateRows; i += kWarpLanes) {
      const int index = args.gate_per_feature ? head * width + smaller(i, width - 1) : head;
      const float gate = row_of(args.gate, row)[index] + (args.gate_bias != nullptr ? args.gate_bias[index] : 0);
      const float rate = args.rates[head];
      token.decay[i] = expf(args.has_floor ? args.floor * sigmoid(-rate * gate) : rate * softplus(gate));
    }
    if (lane() < kStateColumns) token.value[lane()] = of_lane_column(args.state, row_of(args.values, row));
    if (lane() == 0) token.beta = sigmoid(row_of(args.beta, row)[head]);
  }

  QUERN_DEVICE static float advance(const Token& token, float (&state)[kLaneStateRows]) {
    float recalled = 0;
    QUERN_UNROLL
    for (int j = 0; j < kLaneStateRows; ++j) {
      state[j] *= token.decay[state_row(j)];
      recalled = fmaf(state[j], token.key[state_row(j)], recalled);
    }
    const float change = token.beta * (token.value[block_column()] - sum_of_lanes<kColumnLanes>(recalled));
    float answer = 0;
    QUERN_UNROLL
    for (int j = 0; j < kLaneStateRows; ++j) {
      state[j] = fmaf(token.key[state_row(j)], change, state[j]);
      answer = fmaf(state[j], token.query[state_row(j)], answer);
    }
    return sum_of_lanes<kColumnLanes>(answer);
  }
};

struct SelectiveScan {
  using Args = SelectiveScanArgs;
  struct Token {
    // Each lane's rows lie together, for wide loads. The padding spreads the lanes over the banks.
    Four b[kColumnLanes][kLaneStateRows / 4 + 1];
    Four c[kColumnLanes][kLaneStateRows / 4 + 1];
    float value[kStateColumns];
    float gate[kStateColumns];
    float step;
    float decay;
    float skip;
  };

  QUERN_DEVICE static void stage(const Args& args, int row, Token& token) {
    const int width = args.state.rows;
    const int head = blockIdx.y;
    const int first = head / args.group * width;
    for (int i = lane(); i < kMaxStateRows; i += kWarpLanes) {
      const int j = i / kColumnLanes;
      token.b[i % kColumnLanes][j / 4].at[j % 4] = i < width ? row_of(args.b, row)[first + i] : 0;
      token.c[i % kColumnLanes][j / 4].at[j % 4] = i < width ? row_of(args.c, row)[first + i] : 0;
    }
    if (lane() >= kStateColumns) return;
    token.value[lane()] = of_lane_column(args.state, row_of(args.values, row));
    token.gate[lane()] = silu(of_lane_column(args.state, row_of(args.gate, row)));
    if (lane() != 0) return;
    token.step = softplus(row_of(args.step, row)[head] + args.step_bias[head]);
    token.decay = expf(token.step * args.rates[head]);
    token.skip = args.skip[head];
  }

  QUERN_DEVICE static float advance(const Token& token, float (&state)[kLaneStateRows]) {
    const float value = token.value[block_column()];
    const float stepped = token.step * value;
    float answer = 0;
    QUERN_UNROLL
    for (int j = 0; j < kLaneStateRows; ++j) {
      state[j] = fmaf(state[j], token.decay, token.b[state_row(0)][j / 4].at[j % 4] * stepped);
      answer = fmaf(state[j], token.c[state_row(0)][j / 4].at[j % 4], answer);
    }
    return fmaf(token.skip, value, sum_of_lanes<kColumnLanes>(answer)) * token.gate[block_column()];
  }
};

}  // namespace quern::gpu
