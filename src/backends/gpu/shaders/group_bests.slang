// Finds the best of one group of a row's logits.
#include "rank.slangh"

groupshared uint64_t bests[kWarpLanes];

[numthreads(kWarpLanes, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  TopKArgs* args = (TopKArgs*)constants.arguments;
  if (block.x >= args.batch.count) return;
  const int end = min((block.y + 1) * args.group_size, args.vocabulary);
  uint64_t best = block.y;  // below every logit, and different in each empty group
  for (int token = block.y * args.group_size + thread; token < end; token += kWarpLanes)
    best = max(best, rank_of(row_of(args.logits, block.x)[token], token));
  bests[thread] = best;
  GroupMemoryBarrierWithGroupSync();
  if (thread != 0) return;
  for (int i = 1; i < kWarpLanes; ++i) best = max(best, bests[i]);
  args.group_bests[block.x * kLogitGroups + block.y] = best;
}
