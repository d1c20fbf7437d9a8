// Matrix products, for dense layers and experts, from one token up.
//
// A band's chunks are dealt out to `splits` warps, whose sums are then added in order. That gives even a small matrix
// enough loads in flight. Where rows are too short to go round, the other warps take further bands, so no lane idles.
// The split depends only on the length of a row, so a token has the same bits in the narrow kernel and the wide one.
#pragma once

#include "backends/gpu/kernels/prepare.h"
#include "backends/gpu/kernels/tile.h"

namespace quern::gpu {

template <int kBands, int kMostTokens>
struct Multiply {
  static constexpr int kTiles = (kMostTokens + kTileTokens - 1) / kTileTokens;
  static constexpr int kTokens = kTiles * kTileTokens;
  static constexpr int kWarpRows = kBands * kBandRows;
  static constexpr bool kNarrow = kBands == 1;
  static constexpr bool kNeedsAllRegisters = !kNarrow;

  using Args = MultiplyArgs;
  struct Shared {
    alignas(16) uint8_t own_inputs[kNarrow ? kOwnInputBytes : 16];
    float sums[kWarps][kTokens][kWarpRows + 4];  // the padding spreads a warp's writes over all the banks
    int input_rows[kTokens];
    int output_rows[kTokens];
    BlockTeam team;
    int claim;
  };

  // What one block works on.
  struct Patch {
    int expert;
    int tokens;
    int first_row;
    int rows;
  };

  // Places past the last token repeat it, so that they read nothing that was never written.
  QUERN_DEVICE static void find_tokens(const Args& args, Patch& patch, Shared& shared) {
    const ExpertLists& lists = args.lists;
    const int tile = blockIdx.y;
    int first = tile * kMostTokens;
    int count = *args.batch.count;
    if (lists.experts > 0) {
      if (tile >= lists.counts[lists.experts]) return;
      patch.expert = lists.tiles[tile].expert;
      first = lists.tiles[tile].first;
      count = lists.counts[patch.expert];
    }
    patch.tokens = smaller(count - first, kMostTokens);
    if (thread() >= kTokens || patch.tokens <= 0) return;
    const int place = first + smaller(thread(), patch.tokens - 1);
    const int row = lists.experts > 0 ? lists.pairs[patch.expert * lists.capacity + place] : place;
    shared.output_rows[thread()] = row;
    shared.input_rows[thread()] = row / args.pairs_per_input;
  }

  QUERN_DEVICE static const uint8_t* weights_of(const FactorArgs& factor, const Patch& patch, int row) {
    return factor.weights + patch.expert * factor.expert_bytes + row / kBandRows * factor.band_bytes;
  }

  QUERN_DEVICE static void sum(const JobArgs& job, const FactorArgs& factor, const Patch& patch, const uint8_t* inputs,
                               Shared& shared) {
    const int row = patch.first_row + warp() / job.splits * kWarpRows;
    if (row >= job.rows) return;
    // A band that does not exist repeats the one before.
    WarpTile<kBands, kTiles> tile = {weights_of(factor, patch, row),
                                     row + kBandRows < job.rows ? factor.band_bytes : 0,
                                     inputs,
                                     shared.input_rows,
                                     parts_of(patch.tokens, kTileTokens),
                                     {}};
    tile.add(factor, warp() % job.splits, job.splits, job.chunks);
    QUERN_UNROLL
    for (int n = 0; n < kBands * kTiles * 4; ++n) {
      const int band = n / (kTiles * 4);
      const int t = n / 4 % kTiles;
      const int i = n % 4;
      shared.sums[warp()][t * kTileTokens + lane_token(i)][band * kBandRows + lane_row(i / kLaneTokens)] =
          tile.sums[band][t][i];
    }
  }

  // The first of two factors waits in `out`, where the same thread finds it again.
  QUERN_DEVICE static void finish(const JobArgs& job, int which, const Patch& patch, const Shared& shared) {
    const FactorArgs& factor = job.factors[which];
    const float scale = factor.expert_scales != nullptr ? factor.expert_scales[patch.expert] : factor.scale;
    for (int i = thread(); i < patch.tokens * patch.rows; i += kBlockThreads) {
      const int token = i / patch.rows;
      const int row = i % patch.rows;
      float x = 0;
      for (int split = 0; split < job.splits; ++split)
        x += shared.sums[row / kWarpRows * job.splits + split][token][row % kWarpRows];
      x *= scale;
      if (factor.bias != nullptr) x += factor.bias[patch.first_row + row];
      x = activate(x, factor.activation);
      float& out = row_of(job.out, shared.output_rows[token])[patch.first_row + row];
      out = which == 1 ? out * x : job.add ? out + x : x;
    }
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    int index = 0;
    while (static_cast<int>(blockIdx.x) >= args.jobs[index].end_block) ++index;
    const JobArgs& job = args.jobs[index];
    const int block_rows = kWarps / job.splits * kWarpRows;
    Patch patch = {0, 0, block_rows * (static_cast<int>(blockIdx.x) - (index > 0 ? args.jobs[index - 1].end_block : 0)),
                   0};
    patch.rows = smaller(block_rows, job.rows - patch.first_row);
    find_tokens(args, patch, shared);
    if (patch.tokens <= 0) return;

    // Memory works on all the block's weights while it prepares its inputs and multiplies the first of them.
    for (int which = 0; which < job.factor_count; ++which) {
      const uint8_t* start = weights_of(job.factors[which], patch, patch.first_row);
      const int bytes = parts_of(patch.rows, kBandRows) * static_cast<int>(job.factors[which].band_bytes);
      for (int offset = 128 * thread(); offset < bytes; offset += 128 * kBlockThreads) prefetch(start + offset);
    }
    __syncthreads();
    if (args.preparation != nullptr) prepare_together(args.prepare, *args.preparation, shared.claim, shared.team);
    const bool own_inputs = kNarrow && args.prepares_own;
    if (own_inputs) {
      prepare_row(args.prepare, shared.input_rows[0], shared.team, shared.own_inputs);
      __syncthreads();
      if (thread() < kTokens) shared.input_rows[thread()] = 0;
    }
    QUERN_ROLLED
    for (int which = 0; which < job.factor_count; ++which) {
      const FactorArgs& factor = job.factors[which];
      __syncthreads();
      sum(job, factor, patch, own_inputs ? shared.own_inputs : factor.inputs, shared);
      __syncthreads();
      finish(job, which, patch, shared);
    }
  }
};

struct MultiplyNarrow : Multiply<1, kNarrowTokens> {};
struct MultiplyWide : Multiply<kWideBands, kWideTokens> {};

}  // namespace quern::gpu
