#include "activations.slangh"
#include "team.slangh"

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  ElementwiseArgs* args = (ElementwiseArgs*)constants.arguments;
  if (block.x >= args.batch.count) return;
  const int first = block.y * args.width;
  const PlainRow row = {row_of(args.in_, block.x) + first};
  const Scaling scaling = scaling_of(row, args.width, args.norm, Team(thread, kBlockThreads), block.y);
  for (int i = thread; i < args.width; i += kBlockThreads) {
    float x = scaling.of(row.at(i), i);
    if (args.gate.data != nullptr)
      x *= activate(row_of(args.gate, block.x)[(first + i) / args.gate_run], args.gate_activation);
    if (args.plus.data != nullptr) x += row_of(args.plus, block.x)[first + i];
    row_of(args.out_, block.x)[first + i] = x * args.scale;
  }
}
