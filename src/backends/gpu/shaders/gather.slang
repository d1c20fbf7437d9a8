// A thread takes one column from the top down, so it overwrites only rows that it is done with.
#include "common.slangh"

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  GatherArgs* args = (GatherArgs*)constants.arguments;
  const int column = block.x * kBlockThreads + thread;
  if (column >= args.rows.stride) return;
  for (int row = 0; row < args.wanted.count; ++row)
    row_of(args.rows, row)[column] = row_of(args.rows, args.wanted.rows[row].source)[column];
}
