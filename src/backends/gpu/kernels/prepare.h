// Turns a token's floats into the inputs of products; see layouts.h.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

// The whole block works on one row. A thread takes four columns, so eight threads make a step.
QUERN_DEVICE void prepare_row(const PrepareArgs& args, int row, BlockTeam& team, uint8_t* out) {
  const Normed in(row_of(args.in, row), args.width, args.norm, team);
  const int padded = parts_of(args.columns, kChunkColumns) * kChunkColumns;
  // Warps go round whole, since their lanes exchange values.
  for (int start = 4 * kWarpLanes * warp(); start < padded; start += 4 * kBlockThreads) {
    const int column = start + 4 * lane();
    float x[4];
    int size = 0;
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) {
      x[i] = column + i < args.columns ? in[args.first_column + column + i] : 0;
      size = larger(size, size_bits(x[i]));
    }
    const float scale = __int_as_float(largest_of_lanes<8>(size)) / 127;
    const float factor = inverse_or_zero(scale);
    uint32_t bytes = 0;
    int sum = 0;
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) {
      x[i] *= factor;
      sum += rounded(x[i]);
      bytes |= (rounded(x[i]) & 255U) << (8 * i);
    }
    sum = sum_of_lanes<4>(sum);
    if (column >= padded) continue;

    const int step = column / kStepColumns % kSteps;
    const int half = column / 16 % 2;
    const int piece = column / 4 % kParts;
    if (args.halves) {
      HalfInputs& chunk = reinterpret_cast<HalfInputs*>(out)[column / kChunkColumns];
      chunk.codes[step][piece][half][0] = to_half(x[0]) | to_half(x[1]) << 16;
      chunk.codes[step][piece][half][1] = to_half(x[2]) | to_half(x[3]) << 16;
      if (piece == 0 && half == 0) chunk.steps[step].scale = scale;
    } else {
      ByteInputs& chunk = reinterpret_cast<ByteInputs*>(out)[column / kChunkColumns];
      chunk.codes[step][piece][half] = bytes;
      if (piece == 0) chunk.steps[step].sums[half] = sum * scale;
      if (piece == 0 && half == 0) chunk.steps[step].scale = scale;
    }
  }
}

QUERN_DEVICE int rows_to_prepare(const PrepareArgs& args) { return *args.batch.count * args.rows_per_token; }

QUERN_DEVICE uint8_t* prepared_row(const PrepareArgs& args, int row) {
  const int64_t chunk_bytes = args.halves ? sizeof(HalfInputs) : sizeof(ByteInputs);
  return args.out + row * chunk_bytes * parts_of(args.columns, kChunkColumns);
}

// Blocks claim rows until none is left, and then wait for the others' rows. A block that has not started holds none,
// so nobody waits for one that is itself waiting for a place to run. `claim` is in shared memory.
QUERN_DEVICE void prepare_together(const PrepareArgs& args, Preparation& state, int& claim, BlockTeam& team) {
  const int rows = rows_to_prepare(args);
  const volatile Preparation& seen = state;
  while (true) {
    // Most blocks come too late, and looking first spares them the queue for the counter.
    if (thread() == 0) claim = seen.claimed < rows ? atomicAdd(&state.claimed, 1) : rows;
    __syncthreads();
    const int row = claim;
    if (row >= rows) break;
    prepare_row(args, row, team, prepared_row(args, row));
    __threadfence();
    __syncthreads();
    if (thread() == 0) atomicAdd(&state.done, 1);
  }
  while (thread() == 0 && seen.done < rows) {
  }
  __syncthreads();
  __threadfence();
}

// For the rare op with several kinds of input.
struct Prepare {
  using Args = PrepareArgs;
  using Shared = BlockTeam;

  QUERN_DEVICE static void run(const Args& args, Shared& team) {
    const int row = blockIdx.x;
    if (row < rows_to_prepare(args)) prepare_row(args, row, team, prepared_row(args, row));
  }
};

}  // namespace quern::gpu
