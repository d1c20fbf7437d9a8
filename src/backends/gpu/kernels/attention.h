// The paged cache of keys and values, and attention over it.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

// A warp writes one head to `out`, normalised and turned, with zeros up to `padded_width`.
QUERN_DEVICE void prepare_head(const HeadArgs& args, int row, int head, int position, int padded_width, float* out) {
  const Normed in(row_of(args.in, row) + head * args.width, args.width, args.norm, WarpTeam{});
  for (int i = 2 * args.pairs + lane(); i < padded_width; i += kWarpLanes) out[i] = i < args.width ? in[i] : 0;
  for (int pair = lane(); pair < args.pairs; pair += kWarpLanes) {
    // Whole turns are dropped while the angle is still a double.
    const double turns = position * args.turns[pair];
    const auto half_turns = static_cast<float>(2 * (turns - rint(turns)));
    const float cos = cospif(half_turns) * args.magnitude;
    const float sin = sinpif(half_turns) * args.magnitude;
    const int first = args.adjacent ? 2 * pair : pair;
    const int second = args.adjacent ? first + 1 : first + args.pairs;
    out[first] = in[first] * cos - in[second] * sin;
    out[second] = in[first] * sin + in[second] * cos;
  }
  sync_warp();
}

QUERN_DEVICE uint8_t* place_in(const CacheArgs& cache, uint8_t* const* pages, int head, int position) {
  return pages[position / kPagePositions] + cache.offset +
         (head * kPagePositions + position % kPagePositions) * cache.stride;
}

QUERN_DEVICE void load_eight(const CacheArgs& cache, const uint8_t* place, int first, float (&out)[8]) {
  if (cache.bytes) {
    const Words<2> codes = load_words<2>(place + first);
    const float scale = from_half(reinterpret_cast<const uint16_t*>(place + cache.padded_width)[first / 32]);
    QUERN_UNROLL
    for (int i = 0; i < 8; ++i) out[i] = scale * static_cast<int8_t>(codes.at[i / 4] >> (i % 4 * 8));
  } else {
    const Words<4> halves = load_words<4>(place + 2 * first);
    QUERN_UNROLL
    for (int i = 0; i < 8; ++i) out[i] = from_half(halves.at[i / 2] >> (i % 2 * 16) & 0xFFFF);
  }
}

// A warp for each head of the keys, and then of the values.
struct StoreKv {
  using Args = StoreKvArgs;
  struct Shared {
    float heads[kWarps][kMostHeadWidth];
  };

  // The product turns infinity, which only a damaged model gives, into NaN. Held in range, it would go unnoticed.
  QUERN_DEVICE static uint32_t to_finite_half(float x) { return to_half(fmaxf(-65504, fminf(65504, x)) + x * 0); }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const int row = blockIdx.x;
    const int item = blockIdx.y * kWarps + warp();
    if (row >= *args.batch.count || item >= 2 * args.heads) return;
    const RowInfo& info = args.batch.rows[row];
    const CacheArgs& cache = args.cache[item / args.heads];
    const int head = item % args.heads;
    float* features = shared.heads[warp()];
    prepare_head(args.given[item / args.heads], row, head, info.position, cache.padded_width, features);
    uint8_t* place = place_in(cache, args.batch.pages + info.tables[args.table], head, info.position);
    for (int start = 0; start < cache.padded_width; start += kWarpLanes) {
      const int i = start + lane();
      const float x = i < cache.padded_width ? features[i] : 0;
      const float scale = cache.bytes ? __int_as_float(largest_of_lanes<32>(size_bits(x))) / 127 : 0;
      if (i >= cache.padded_width) continue;
      if (!cache.bytes) reinterpret_cast<uint16_t*>(place)[i] = to_finite_half(x);
      if (cache.bytes) place[i] = rounded(x * inverse_or_zero(scale));
      if (cache.bytes && i % 32 == 0)
        reinterpret_cast<uint16_t*>(place + cache.padded_width)[i / 32] = to_finite_half(scale);
    }
  }
};

// A block takes up to four query heads of one token through every eighth stretch of 256 positions, so a key or value is
// read once for the four. For scores a thread is a position; for values it is eight features of every so many
// positions. The last of a token's blocks to finish merges their results in order. All this depends only on the token's
// position.
struct Attention {
  static constexpr int kStretch = kBlockThreads;
  static constexpr int kHeads = kHeadsTogether;

  using Args = AttentionArgs;
  struct Shared {
    float queries[kHeads][kMostHeadWidth];
    float weights[kHeads][kStretch];
    float sums[kHeads][8 * kBlockThreads];  // [slice of the positions][feature]
    float largest[kHeads];
    float total[kHeads];
    float fade[kHeads];
    bool is_last;
  };

  struct Work {
    uint8_t* const* pages;
    int cache_head;
    int first_head;
    int heads;
    int splits;
    int slices;
  };

  QUERN_DEVICE static void score(const Args& args, const Work& work, int first, int count, Shared& shared) {
    float scores[kHeads] = {};
    if (thread() < count) {
      const uint8_t* key = place_in(args.keys, work.pages, work.cache_head, first + thread());
      for (int feature = 0; feature < args.keys.padded_width; feature += 8) {
        float eight[8];
        load_eight(args.keys, key, feature, eight);
        QUERN_UNROLL
        for (int i = 0; i < 8 * kHeads; ++i)
          scores[i / 8] = fmaf(shared.queries[i / 8][feature + i % 8], eight[i % 8], scores[i / 8]);
      }
    }
    QUERN_UNROLL
    for (int h = 0; h < kHeads; ++h) shared.weights[h][thread()] = scores[h] * args.scale;
  }

  // A warp turns one head's scores into weights, relative to the largest so far.
  QUERN_DEVICE static void exponentiate(int h, int count, Shared& shared) {
    const float before = shared.largest[h];
    float largest = before;
    for (int i = lane(); i < count; i += kWarpLanes) largest = fmaxf(largest, shared.weights[h][i]);
    largest = largest_of_lanes(largest);
    float total = 0;
    for (int i = lane(); i < count; i += kWarpLanes)
      total += shared.weights[h][i] = expf(shared.weights[h][i] - largest);
    total = sum_of_lanes(total);
    sync_warp();
    if (lane() != 0) return;
    shared.fade[h] = expf(before - largest);
    shared.total[h] = fmaf(shared.total[h], shared.fade[h], total);
    shared.largest[h] = largest;
  }

  QUERN_DEVICE static void add_values(const Args& args, const Work& work, int first, int count, const Shared& shared,
                                      float (&sums)[kHeads][8]) {
    const int eights = args.values.padded_width / 8;
    if (thread() >= work.slices * eights) return;
    QUERN_UNROLL
    for (int i = 0; i < 8 * kHeads; ++i) sums[i / 8][i % 8] *= shared.fade[i / 8];
    for (int at = thread() / eights; at < count; at += work.slices) {
      float eight[8];
      load_eight(args.values, place_in(args.values, work.pages, work.cache_head, first + at), thread() % eights * 8,
                 eight);
      QUERN_UNROLL
      for (int i = 0; i < 8 * kHeads; ++i)
        sums[i / 8][i % 8] = fmaf(shared.weights[i / 8][at], eight[i % 8], sums[i / 8][i % 8]);
    }
  }

  QUERN_DEVICE static float* partial_of(const Args& args, int head, int split) {
    const int64_t index = (static_cast<int64_t>(blockIdx.x) * args.heads + head) * kAttentionSplits + split;
    return args.partial + index * (2 + args.values.width);
  }

  QUERN_DEVICE static void write(const Args& args, const Work& work, const Shared& shared) {
    const int width = args.values.width;
    for (int i = thread(); i < work.heads * width; i += kBlockThreads) {
      const int h = i / width;
      float sum = 0;
      for (int slice = 0; slice < work.slices; ++slice)
        sum += shared.sums[h][slice * args.values.padded_width + i % width];
      if (work.splits == 1) {
        row_of(args.out, blockIdx.x)[work.first_head * width + i] = sum / shared.total[h];
        continue;
      }
      float* partial = partial_of(args, work.first_head + h, blockIdx.z);
      partial[2 + i % width] = sum;
      if (i % width == 0) partial[0] = shared.largest[h];
      if (i % width == 0) partial[1] = shared.total[h];
    }
  }

  // Other blocks wrote what this reads, so it must not come from this one's cache.
  QUERN_DEVICE static void merge(const Args& args, const Work& work) {
    const int width = args.values.width;
    for (int i = thread(); i < work.heads * width; i += kBlockThreads) {
      const volatile float* partial = partial_of(args, work.first_head + i / width, 0);
      float largest = kLowest;
      for (int split = 0; split < work.splits; ++split) largest = fmaxf(largest, partial[split * (2 + width)]);
      float total = 0;
      float sum = 0;
      for (int split = 0; split < work.splits; ++split, partial += 2 + width) {
        const float fade = expf(partial[0] - largest);
        total = fmaf(partial[1], fade, total);
        sum = fmaf(partial[2 + i % width], fade, sum);
      }
      row_of(args.out, blockIdx.x)[work.first_head * width + i] = sum / total;
    }
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const int row = blockIdx.x;
    if (row >= *args.batch.count) return;
    const RowInfo& info = args.batch.rows[row];
    const int end = info.position + 1;
    const int begin = args.window > 0 ? larger(end - args.window, 0) : 0;
    const int blocks_per_group = parts_of(args.group, kHeads);
    const int cache_head = blockIdx.y / blocks_per_group;
    const int in_group = blockIdx.y % blocks_per_group * kHeads;
    const Work work = {args.batch.pages + info.tables[args.table],
                       cache_head,
                       cache_head * args.group + in_group,
                       smaller(args.group - in_group, kHeads),
                       smaller(parts_of(end - begin, kStretch), kAttentionSplits),
                       8 * kBlockThreads / args.values.padded_width};
    if (static_cast<int>(blockIdx.z) >= work.splits) return;

    if (warp() < kHeads) {
      const int head = work.first_head + smaller(warp(), work.heads - 1);
      prepare_head(args.queries, row, head, info.position, args.keys.padded_width, shared.queries[warp()]);
      if (lane() == 0) shared.largest[warp()] = kLowest;
      if (lane() == 0) shared.total[warp()] = 0;
    }
    float sums[kHeads][8] = {};
    for (int first = begin + blockIdx.z * kStretch; first < end; first += kAttentionSplits * kStretch) {
      const int count = smaller(end - first, kStretch);
      __syncthreads();
      score(args, work, first, count, shared);
      __syncthreads();
      if (warp() < kHeads) exponentiate(warp(), count, shared);
      __syncthreads();
      add_values(args, work, first, count, shared, sums);
    }
    QUERN_UNROLL
    for (int i = 0; i < 8 * kHeads; ++i) shared.sums[i / 8][8 * thread() + i % 8] = sums[i / 8][i % 8];
    __syncthreads();
    write(args, work, shared);
    if (work.splits == 1) return;

    __threadfence();
    __syncthreads();
    int* arrivals = args.arrivals + row * args.heads + work.first_head;
    if (thread() == 0) shared.is_last = atomicAdd(arrivals, 1) == work.splits - 1;
    __syncthreads();
    if (!shared.is_last) return;
    __threadfence();
    if (thread() == 0) *arrivals = 0;
    merge(args, work);
  }
};

}  // namespace quern::gpu
