// The tiled matmul for weights that are floats, and for devices without matrix instructions. A thread multiplies one
// row of each band by one token of each 16, and skips each 16 that has none.
#include "tile.slangh"

static const int kRuns = kTokens / kTokenRun;

// Bytes use only the first plane, with both steps. Halves have one for each step, and weights also for each term.
groupshared uint4 weights[4][kParts][kRows];
groupshared uint4 inputs[2][kParts][kTokens];

void stage(Stager own, Piece piece, int chunk, int step) {
  own.stage_scales(chunk, step);
  if (!has_floats()) {
    weights[0][own.part][own.line] = own.weight_bytes(piece, step);
    if (own.has_inputs) inputs[0][own.part][own.line] = own.input_bytes(chunk, step);
    return;
  }
  [unroll]
  for (int i = 0; i < kBits / 8; ++i)
    weights[i][own.part][own.line] = load_halves(own.weights_at(chunk), own.line % kBandRows, own.part, step + i % 2, i / 2);
  [unroll]
  for (int i = 0; i < 2; ++i) {
    if (own.has_inputs) inputs[i][own.part][own.line] = load_words4(own.inputs_at(chunk) + half_codes_offset(own.part, step + i));
  }
}

// The totals of the first step's groups, and of the second's.
float4 totals_of_bytes(uint4 row[kParts], int token) {
  int4 totals = 0;
  [unroll]
  for (int part = 0; part < kParts; ++part) {
    const uint4 given = inputs[0][part][token];
    totals = {add_bytes(totals.xy, row[part].xy, given.xy), add_bytes(totals.zw, row[part].zw, given.zw)};
  }
  return float4(totals);
}

float part_of_halves(int step, int part, int row, int token) {
  const uint4 given = inputs[step][part][token];
  const float total = add_halves(0, weights[step][part][row], given);
  return kBits == 32 ? add_halves(total, weights[2 + step][part][row], given) : total;
}

// Unrolled, this would make compilers keep every token's inputs in registers, and spill.
float total_of_halves(int step, int row, int token) {
  float total = 0;
  [loop]
  for (int part = 0; part < kParts; part += 2)
    total += part_of_halves(step, part, row, token) + part_of_halves(step, part + 1, row, token);
  return total;
}

// Element i of a run's sums is for band i.
void add_steps(inout float4 sums[kRuns], int tokens, int thread) {
  [unroll]
  for (int band = 0; band < kWarps; ++band) {
    const int row = band * kBandRows + thread % kBandRows;
    const uint4 codes[kParts] = {weights[0][0][row], weights[0][1][row], weights[0][2][row], weights[0][3][row]};
    [unroll]
    for (int run = 0; run < kRuns; ++run) {
      if (run * kTokenRun < tokens) {
        const int token = run * kTokenRun + thread / kBandRows;
        const float4 totals = has_floats() ? float4(total_of_halves(0, row, token), 0, total_of_halves(1, row, token), 0)
                                           : totals_of_bytes(codes, token);
        sums[run][band] += scaled_steps(totals, row, token);
      }
    }
  }
}

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  const BlockWork work = BlockWork(block);
  if (work.tokens <= 0) return;
  work.share_levels(thread);
  const Stager own = Stager(work, thread);
  const int chunks = work.job.chunks;
  const int segment_chunks = work.job.segment_chunks;

  float4 totals[kRuns] = {};
  for (int begin = 0; begin < chunks; begin += segment_chunks) {
    float4 sums[kRuns] = {};
    for (int chunk = begin; chunk < min(begin + segment_chunks, chunks); ++chunk) {
      const Piece piece = own.piece_of(chunk);
      for (int step = 0; step < kSteps; step += 2) {
        stage(own, piece, chunk, step);
        GroupMemoryBarrierWithGroupSync();
        add_steps(sums, work.tokens, thread);
        GroupMemoryBarrierWithGroupSync();
      }
    }
    [unroll]
    for (int run = 0; run < kRuns; ++run) totals[run] += sums[run];
  }

  // The totals rotate through the first, so that the epilogue is written once and they stay in registers.
  for (int run = 0; run * kTokenRun < work.tokens; ++run) {
    float4 first = totals[0];
    totals = {totals[1], totals[2], totals[3], first};
    for (int row = thread % kBandRows; row < own.block_rows; row += kBandRows) {
      work.finish(run * kTokenRun + thread / kBandRows, work.block * own.block_rows + row, first.xz);
      first = first.yzwx;
    }
  }
}
