// Turns a token's floats into the inputs of matmuls. A quad takes each step, and a lane one part of it.
#include "inputs.slangh"
#include "team.slangh"

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  QuantizeArgs* args = (QuantizeArgs*)constants.arguments;
  const Inputs inputs = args.inputs[block.y];
  if (block.x >= args.batch.count * args.rows_per_token || block.z >= inputs.heads) return;
  const PlainRow row = {row_of(args.source.in_, block.x)};
  const Scaling scaling = scaling_of(row, args.source.width, args.source.norm, Team(thread, kBlockThreads));
  const int first = inputs.first_column + block.z * inputs.columns;
  const int part = thread % kParts;
  const int step = thread / kParts % kSteps;
  const uint64_t chunks = first_chunk_of(inputs, block.x, block.z);

  for (int chunk = thread / (kParts * kSteps); chunk * kChunkColumns < inputs.columns;
       chunk += kBlockThreads / (kParts * kSteps)) {
    float4 x[2];
    [unroll]
    for (int i = 0; i < 8; ++i) {
      const int column = chunk * kChunkColumns + step * kStepColumns + i / 4 * 16 + 4 * part + i % 4;
      x[i / 4][i % 4] = column < inputs.columns ? scaling.of(row.at(first + column), first + column) : 0;
    }
    const float scale = asfloat(largest_of_quad(max(size_bits(x[0]), size_bits(x[1])))) * (1.0 / 127);
    const float4 early = x[0] * inverse_or_zero(scale);
    const float4 late = x[1] * inverse_or_zero(scale);
    if (inputs.halves) {
      HalfInputs* place = (HalfInputs*)chunks + chunk;
      *(uint4*)(uint64_t(place) + half_codes_offset(part, step)) =
          uint4(to_halves(early.xy), to_halves(early.zw), to_halves(late.xy), to_halves(late.zw));
      if (part == 0) place.scales[step] = scale;
      continue;
    }
    ByteInputs* place = (ByteInputs*)chunks + chunk;
    const int4 codes[2] = {int4(round(early)), int4(round(late))};
    *(uint2*)(uint64_t(place) + byte_codes_offset(part, step)) = uint2(to_bytes(codes[0]), to_bytes(codes[1]));
    const int early_sum = sum_of_quad(codes[0].x + codes[0].y + codes[0].z + codes[0].w);
    const int late_sum = sum_of_quad(codes[1].x + codes[1].y + codes[1].z + codes[1].w);
    if (part == 0) {
      place.scales[step] = scale;
      place.sums[step] = (early_sum + late_sum) * scale;
      place.first_half_sums[step] = early_sum * scale;
    }
  }
}
