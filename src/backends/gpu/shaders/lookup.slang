// Reads embeddings from a packed matrix. A quad decodes each chunk of a token's row.
#include "unpack.slangh"

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  LookupArgs* args = (LookupArgs*)constants.arguments;
  if (block.x >= args.batch.count) return;
  fill_level_pairs(0, __getAddress(args.table.tables), thread);
  GroupMemoryBarrierWithGroupSync();
  const int token = args.batch.rows[block.x].token;
  const int row = token % kBandRows;
  const int part = thread % kParts;
  for (int index = thread / kParts; index * kChunkColumns < args.width; index += kBlockThreads / kParts) {
    const uint64_t chunk = args.table.data + uint64_t(token / kBandRows * args.table.band_bytes + index * kChunkBytes);
    const Piece piece = Piece(chunk, row, part);
    for (int i = 0; i < 2 * kSteps; ++i) {
      const bool late = i % 2 == 1;
      float4 x = has_floats() ? 0 : float4(from_bytes(piece.bytes(i / 2, i % 2, 0, args.table.tables.codebook)));
      for (int term = 0; term < kBits / 16; ++term) {
        const uint4 halves = load_halves(chunk, row, part, i / 2, term);
        x += float4(from_halves(late ? halves.z : halves.x), from_halves(late ? halves.w : halves.y));
      }
      const float4 scales = step_scales(chunk, row, i / 2);
      x = (x * (late ? scales.z : scales.x) + (late ? scales.w : scales.y)) * args.scale;
      const int column = index * kChunkColumns + 16 * i + 4 * part;
      [unroll]
      for (int j = 0; j < 4; ++j) {
        if (column + j < args.width) row_of(args.out_, block.x)[column + j] = x[j];
      }
    }
  }
}
