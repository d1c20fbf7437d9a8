// Reads embeddings from a packed matrix.
#pragma once

#include "backends/gpu/kernels/unpack.h"

namespace quern::gpu {

// Four lanes decode each chunk of a token's row.
struct Lookup {
  using Args = LookupArgs;
  struct Shared {};

  template <class Piece>
  QUERN_DEVICE static Four decode(const Piece& piece, int step, int half, const CodeTables& tables) {
    const int group = step * Piece::kStepGroups + half % Piece::kStepGroups;
    Four x = {};
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) {
      if constexpr (Piece::kFloats) {
        QUERN_UNROLL
        for (int term = 0; term < Piece::kBits / 16; ++term)
          x.at[i] += from_half(piece.halves(step, term, half, i / 2) >> (i % 2 * 16) & 0xFFFF);
      } else {
        x.at[i] = static_cast<int8_t>(piece.bytes(step, half, tables) >> (8 * i));
      }
      x.at[i] = fmaf(x.at[i], piece.scale(group), piece.min(group));
    }
    return x;
  }

  QUERN_DEVICE static void run(const Args& args, Shared& /*shared*/) {
    const int row = blockIdx.x;
    if (row >= args.batch->count) return;
    const int token = args.batch->rows[row].token;
    const uint8_t* band = args.table.data + token / kBandRows * args.table.band_bytes;
    wait_for_inputs();
    for (int chunk = warp() * (kWarpLanes / kParts) + line(); chunk * kChunkColumns < args.width;
         chunk += kBlockThreads / kParts) {
      Four x[2 * kSteps];
      with_layout(args.table.layout, [&]<class Piece>(Piece* /*kind*/) {
        Piece rows[kLaneRows];
        Piece::load(rows, Piece::Place::in(band + chunk * Piece::kChunkBytes, token % (kBandRows / kLaneRows)));
        Piece piece;
        QUERN_UNROLL
        for (int i = 0; i < Piece::kWords; ++i)
          piece.words[i] = token % kBandRows < 8 ? rows[0].words[i] : rows[kLaneRows - 1].words[i];
        QUERN_UNROLL
        for (int i = 0; i < 2 * kSteps; ++i) x[i] = decode(piece, i / 2, i % 2, args.table.tables);
      });
      QUERN_UNROLL
      for (int i = 0; i < 2 * kSteps; ++i) {
        const int column = chunk * kChunkColumns + 16 * i + 4 * part();
        store_four(row_of(args.out, row) + column, args.width - column, times(x[i], args.scale));
      }
    }
  }
};

}  // namespace quern::gpu
