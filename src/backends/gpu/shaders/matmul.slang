// The tiled matmul, for prompts and batches: four bands times up to 64 tokens. With two operands, each has two bands.
//
// Two steps at a time, the block unpacks its weights and copies its inputs to shared memory. A thread then multiplies
// one row of each band by one token of each 16, and skips each 16 that has none.
#include "matmul_job.slangh"

static const int kRows = kWarps * kBandRows;
static const int kTokens = 64;
static const int kTokenRun = kBlockThreads / kBandRows;
static const int kRuns = kTokens / kTokenRun;

// Bytes use only the first plane, with both steps. Halves have one for each step, and weights also for each term.
groupshared uint4 weights[4][kParts][kRows];
groupshared uint4 inputs[2][kParts][kTokens];
groupshared float4 weight_scales[2][kRows];
groupshared float3 token_scales[2][kTokens];

void stage_weights(uint64_t chunk, Piece piece, int step, int thread, int operand, uint16_t* codebook) {
  const int row = thread / kParts;
  const int part = thread % kParts;
  if (part < 2) weight_scales[part][row] = step_scales(chunk, row % kBandRows, step + part);
  if (has_floats()) {
    [unroll]
    for (int i = 0; i < kBits / 8; ++i)
      weights[i][part][row] = load_halves(chunk, row % kBandRows, part, step + i % 2, i / 2);
    return;
  }
  uint4 codes;
  [unroll]
  for (int i = 0; i < 4; ++i) codes[i] = piece.bytes(step + i / 2, i % 2, operand, codebook);
  weights[0][part][row] = codes;
}

void stage_inputs(uint64_t chunk, int step, int thread) {
  const int token = thread / kParts;
  const int part = thread % kParts;
  if (part < 2) token_scales[part][token] = input_scales(chunk, step + part);
  inputs[0][part][token] = load_words4(chunk + (has_floats() ? half_codes_offset(part, step) : byte_codes_offset(part, step)));
  if (has_floats()) inputs[1][part][token] = load_words4(chunk + half_codes_offset(part, step + 1));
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
    const float4 scales[2] = {weight_scales[0][row], weight_scales[1][row]};
    [unroll]
    for (int run = 0; run < kRuns; ++run) {
      if (run * kTokenRun < tokens) {
        const int token = run * kTokenRun + thread / kBandRows;
        const float4 totals = has_floats() ? float4(total_of_halves(0, row, token), 0, total_of_halves(1, row, token), 0)
                                           : totals_of_bytes(codes, token);
        sums[run][band] += scaled_step(totals.xy, scales[0], token_scales[0][token]) +
                           scaled_step(totals.zw, scales[1], token_scales[1][token]);
      }
    }
  }
}

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  const BlockWork work = BlockWork(block);
  if (work.tokens <= 0) return;
  JobArgs* job = work.job;
  work.share_levels(thread);

  const int block_rows = kRows / job.operand_count;
  const int operand = thread / kParts / block_rows;
  const uint64_t band = work.band_at(operand, work.block * block_rows + thread / kParts % block_rows / kBandRows * kBandRows);
  uint16_t* codebook = job.operands[operand].matrix.tables.codebook;
  const uint64_t given = work.inputs_of(thread / kParts);
  const bool copies = thread / kParts / kTokenRun * kTokenRun < work.tokens;
  const int chunks = job.chunks;
  const int segment_chunks = job.segment_chunks;

  float4 totals[kRuns] = {};
  for (int begin = 0; begin < chunks; begin += segment_chunks) {
    float4 sums[kRuns] = {};
    for (int chunk = begin; chunk < min(begin + segment_chunks, chunks); ++chunk) {
      const uint64_t own = band + chunk * kChunkBytes;
      const Piece piece = Piece(own, thread / kParts % kBandRows, thread % kParts);
      for (int step = 0; step < kSteps; step += 2) {
        stage_weights(own, piece, step, thread, operand, codebook);
        if (copies) stage_inputs(given + chunk * input_chunk_bytes(), step, thread);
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
    float4 own = totals[0];
    totals = {totals[1], totals[2], totals[3], own};
    for (int row = thread % kBandRows; row < block_rows; row += kBandRows) {
      work.finish(run * kTokenRun + thread / kBandRows, work.block * block_rows + row, own.xz);
      own = own.yzwx;
    }
  }
}
