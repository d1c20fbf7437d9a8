#include "team.slangh"

groupshared float scores[kMaxCandidates];

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  BlendArgs* args = (BlendArgs*)constants.arguments;
  if (block.x >= args.batch.count) return;
  const Team team = {thread, kBlockThreads};
  float largest = kLowest;
  for (int c = 0; c < args.count; ++c) {
    const PlainRow row = {row_of(args.candidates[c], block.x)};
    const Scaling scaling = scaling_of(row, args.width, args.norm, team);
    float score = 0;
    for (int i = thread; i < args.width; i += kBlockThreads) score += scaling.of(row.at(i), i);
    score = team.sum(score);
    largest = max(largest, score);
    if (thread == 0) scores[c] = score;
  }
  GroupMemoryBarrierWithGroupSync();
  for (int i = thread; i < args.width; i += kBlockThreads) {
    float total = 0;
    float sum = 0;
    for (int c = 0; c < args.count; ++c) {
      const float weight = exp(scores[c] - largest);
      total += weight;
      sum = fma(weight, row_of(args.candidates[c], block.x)[i], sum);
    }
    row_of(args.out_, block.x)[i] = sum / total;
  }
}
