// The matmul for a few tokens. Each run of 64 threads streams one segment of one band, and a quad shares each row, so
// every lane has work however narrow the matrix is.
#include "matmul_job.slangh"

// Decoding one sequence has a specialization of its own, with fewer registers.
[vk::constant_id(17)] const int kTokens = 1;

groupshared float segment_sums[kWarps][kMatvecTokens][kBandRows];

// Each lane brings its part of the four steps, and gets the total of step `part`.
T total_of_own_step<T : __BuiltinArithmeticType>(T steps[kSteps], int part) {
  const bool odd = part % 2 == 1;
  const T early = (odd ? steps[1] : steps[0]) + exchange(odd ? steps[0] : steps[1], 1);
  const T late = (odd ? steps[3] : steps[2]) + exchange(odd ? steps[2] : steps[3], 1);
  return (part >= 2 ? late : early) + exchange(part >= 2 ? early : late, 2);
}

float2 totals_of_bytes(uint4 codes[2], uint64_t inputs, int part) {
  int first[kSteps];
  int second[kSteps];
  [unroll]
  for (int step = 0; step < kSteps; step += 2) {
    const uint4 given = load_words4(inputs + byte_codes_offset(part, step));
    const int4 totals = {add_bytes(0, codes[step / 2].xy, given.xy), add_bytes(0, codes[step / 2].zw, given.zw)};
    first[step] = totals.x;
    second[step] = totals.y;
    first[step + 1] = totals.z;
    second[step + 1] = totals.w;
  }
  return float2(total_of_own_step(first, part), has_two_groups() ? total_of_own_step(second, part) : 0);
}

float2 totals_of_halves(uint4 halves[kSteps][2], uint64_t inputs, int part) {
  float steps[kSteps];
  [unroll]
  for (int step = 0; step < kSteps; ++step) {
    const uint4 given = load_words4(inputs + half_codes_offset(part, step));
    steps[step] = add_halves(0, halves[step][0], given);
    if (kBits == 32) steps[step] = add_halves(steps[step], halves[step][1], given);
  }
  return {total_of_own_step(steps, part), 0};
}

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  const BlockWork work = BlockWork(block);
  if (work.tokens <= 0) return;
  JobArgs* job = work.job;
  work.share_levels(thread);

  // The runs are numbered [band][operand][segment].
  const int warp = thread / kWarpLanes;
  const int row = thread % kWarpLanes / kParts;
  const int part = thread % kParts;
  const int band_warps = job.operand_count * job.segments;
  const int band_row = (work.block * kWarps + warp) / band_warps * kBandRows;
  const int operand = warp % band_warps / job.segments;
  const int begin = warp % job.segments * job.segment_chunks;
  const int end = band_row < job.rows ? min(begin + job.segment_chunks, job.chunks) : begin;
  const uint64_t band = work.band_at(operand, band_row);
  uint16_t* codebook = job.operands[operand].matrix.tables.codebook;

  uint64_t inputs[kMatvecTokens];
  float sums[kMatvecTokens];
  [unroll]
  for (int t = 0; t < kTokens; ++t) {
    inputs[t] = work.inputs_of(t);
    sums[t] = 0;
  }
  for (int chunk = begin; chunk < end; ++chunk) {
    const uint64_t weights = band + chunk * kChunkBytes;
    uint4 codes[2] = {};
    uint4 halves[kSteps][2] = {};
    if (has_floats()) {
      [unroll]
      for (int i = 0; i < 2 * kSteps; ++i)
        halves[i / 2][i % 2] = i % 2 < kBits / 16 ? load_halves(weights, row, part, i / 2, i % 2) : 0;
    } else {
      const Piece piece = Piece(weights, row, part);
      [unroll]
      for (int i = 0; i < 2 * kSteps; ++i) codes[i / 4][i % 4] = piece.bytes(i / 2, i % 2, operand, codebook);
    }
    const float4 scales = step_scales(weights, row, part);
    [unroll]
    for (int t = 0; t < kTokens; ++t) {
      if (t < work.tokens) {
        const uint64_t given = inputs[t] + chunk * input_chunk_bytes();
        const float2 totals = has_floats() ? totals_of_halves(halves, given, part) : totals_of_bytes(codes, given, part);
        const float step = scaled_step(totals, scales, input_scales(given, part));
        // Only the first lane's sum is used.
        const float pair = step + exchange(step, 1);
        sums[t] = sums[t] + pair + exchange(pair, 2);
      }
    }
  }
  [unroll]
  for (int t = 0; t < kTokens; ++t) {
    if (part == 0) segment_sums[warp][t][row] = sums[t];
  }
  GroupMemoryBarrierWithGroupSync();

  const int block_rows = kWarps / band_warps * kBandRows;
  for (int i = thread; i < work.tokens * block_rows; i += kBlockThreads) {
    const int token = i / block_rows;
    const int first_warp = i % block_rows / kBandRows * band_warps;
    float2 totals = 0;
    for (int segment = 0; segment < job.segments; ++segment) {
      totals.x += segment_sums[first_warp + segment][token][i % kBandRows];
      totals.y += segment_sums[first_warp + band_warps - job.segments + segment][token][i % kBandRows];
    }
    work.finish(token, work.block * block_rows + i % block_rows, totals);
  }
}
