// Adds up the experts' results, and empties their lists for the next op.
#include "common.slangh"

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  MixArgs* args = (MixArgs*)constants.arguments;
  if (block.x == 0 && block.y == 0) {
    for (int i = thread; i <= args.lists.experts; i += kBlockThreads) args.lists.counts[i] = 0;
  }
  const int column = block.y * kBlockThreads + thread;
  if (block.x >= args.batch.count || column >= args.width) return;
  float sum = 0;
  for (int pair = block.x * args.chosen; pair < (block.x + 1) * args.chosen; ++pair)
    sum = fma(args.weights[pair], row_of(args.products, pair)[column], sum);
  float* place = row_of(args.out_, block.x) + column;
  *place = args.add ? *place + sum : sum;
}
