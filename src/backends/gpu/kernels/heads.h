// Gets heads ready for attention: keys and values go to their pages, and queries to F16. A warp takes each head.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

inline constexpr int kFeatureBlock = 32;
inline constexpr int kBlockElements = kFeatureBlock * kPagePositions;

// Of a head's keys or values, in elements; see CacheArgs.
QUERN_DEVICE int key_index(int position, int feature) {
  return feature / kFeatureBlock * kBlockElements + position * kFeatureBlock + feature % kFeatureBlock;
}
QUERN_DEVICE int value_index(int position, int feature) {
  return feature / kFeatureBlock * kBlockElements + (position / 32 * kFeatureBlock + feature % kFeatureBlock) * 32 +
         position % 32;
}
// Where a feature of a key or a query is stored. In a latent cache a lane also reads the keys as values, and wants one
// feature of each of a block's tiles, so those lie together.
inline constexpr int kBlockTiles = kFeatureBlock / kTileTokens;
QUERN_DEVICE int key_feature(const CacheArgs& cache, int feature) {
  if (!cache.latent) return feature;
  const int own = feature % kFeatureBlock;
  return feature - own + own % kTileTokens * kBlockTiles + own / kTileTokens;
}
// In bytes.
QUERN_DEVICE int scale_offset(const CacheArgs& cache, int position, int block) {
  return cache.blocks * kBlockElements + 2 * (block * kPagePositions + position);
}

struct Heads {
  using Args = HeadsArgs;
  struct Shared {
    float heads[kWarps][kMaxHeadWidth];
    float turns[kWarps][kMaxHeadWidth];  // each pair's cosine and sine
  };

  // The product turns infinity, which only a damaged model gives, into NaN. Held in range, it would go unnoticed.
  QUERN_DEVICE static uint16_t to_finite_half(float x) { return to_halves(fmaxf(-65504, fminf(65504, x)) + x * 0, 0); }

  QUERN_DEVICE static void find_turns(const HeadArgs& args, int position, float* out) {
    for (int pair = lane(); pair < args.pairs; pair += kWarpLanes) {
      // Whole turns overflow away, and the top half of the rest is a signed share of one.
      const float half_turns = static_cast<int32_t>(position * args.turns[pair] >> 32) * 0x1p-31F;
      out[2 * pair] = cospif(half_turns) * args.magnitude;
      out[2 * pair + 1] = sinpif(half_turns) * args.magnitude;
    }
  }

  QUERN_DEVICE static float scale_at(const PositionScaleArgs& scale, int position) {
    if (scale.growth == 0) return 1;
    const int moved = position + scale.offset;
    const int periods = moved / scale.period;
    return fmaf(scale.growth,
                logf(scale.smooth && periods > 0 ? static_cast<float>(moved) / scale.period : 1 + periods), 1);
  }

  // Normalised and rotated, with zeros up to `padded`.
  QUERN_DEVICE static void prepare(const HeadArgs& args, int row, int head, const float* turns, int padded,
                                   float* out) {
    const Normed in(row_of(args.in, row) + head * args.width, args.width, args.rope_first ? NormArgs{} : args.norm,
                    WarpTeam{}, head);
    for (int i = lane(); i < padded; i += kWarpLanes) {
      if (i < args.first_rotated || i >= args.first_rotated + 2 * args.pairs) out[i] = i < args.width ? in[i] : 0;
    }
    for (int pair = lane(); pair < args.pairs; pair += kWarpLanes) {
      const int first = args.first_rotated + (args.adjacent ? 2 * pair : pair);
      const int second = args.adjacent ? first + 1 : first + args.pairs;
      const float x = in[first];
      const float y = in[second];
      out[first] = x * turns[2 * pair] - y * turns[2 * pair + 1];
      out[second] = x * turns[2 * pair + 1] + y * turns[2 * pair];
    }
    sync_warp();
    if (!args.rope_first) return;
    const Normed rotated(out, args.width, args.norm, WarpTeam{}, head);
    for (int i = lane(); i < args.width; i += kWarpLanes) out[i] = rotated[i];
    sync_warp();
  }

  QUERN_DEVICE static void store(const CacheArgs& cache, bool keys, const float* features, int position,
                                 uint8_t* head) {
    const int padded = cache.blocks * kFeatureBlock;
    for (int start = 0; start < padded; start += kWarpLanes) {
      const int i = start + lane();
      const float x = i < padded ? features[i] : 0;
      const float scale = cache.bytes ? __int_as_float(largest_of_lanes<kFeatureBlock>(size_bits(x))) / 127 : 0;
      if (i >= padded) continue;
      const int index = keys ? key_index(position, key_feature(cache, i)) : value_index(position, i);
      if (!cache.bytes) reinterpret_cast<uint16_t*>(head)[index] = to_finite_half(x);
      if (cache.bytes) head[index] = rounded(x * inverse_or_zero(scale)) + 128;
      if (cache.bytes && i % kFeatureBlock == 0)
        *reinterpret_cast<uint16_t*>(head + scale_offset(cache, position, i / kFeatureBlock)) = to_finite_half(scale);
    }
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const int row = blockIdx.x;
    const int item = blockIdx.y * kWarps + warp();
    const int stored = args.key_heads + args.value_heads;
    if (row >= args.batch->count || item >= stored + args.queries.heads) return;
    const int kind = item < args.key_heads ? 0 : item < stored ? 1 : 2;
    const int head = item - (kind == 2 ? stored : kind * args.key_heads);
    const HeadArgs& given = args.given[kind];
    const CacheArgs& cache = args.cache[kind % 2];
    const RowInfo& info = args.batch->rows[row];
    const int position = info.position;
    uint8_t* page = args.batch->pages[info.tables[args.table] + position / kPagePositions];
    find_turns(given, position, shared.turns[warp()]);
    if (given.norm.weight != nullptr && 8 * lane() < given.width) prefetch(given.norm.weight + 8 * lane());
    wait_for_inputs();

    const int padded = cache.blocks * kFeatureBlock;
    float* features = shared.heads[warp()];
    prepare(given, row, head, shared.turns[warp()], padded, features);
    if (kind < 2)
      return store(cache, kind == 0, features, position % kPagePositions,
                   page + cache.offset + head * cache.head_bytes);
    uint16_t* out = args.queries.data + (int64_t{row} * args.queries.heads + head) * padded;
    const float scale = args.query_scale * kLog2E * scale_at(args.position_scale, position);
    for (int i = lane(); i < padded; i += kWarpLanes) out[key_feature(cache, i)] = to_finite_half(features[i] * scale);
  }
};

}  // namespace quern::gpu
