// Attention over the paged cache. Both kernels merge pages and splits in the order of their positions, by the same
// operations, so a token's bits do not depend on which of them serves it.
#pragma once

#include "backends/gpu/kernels/page_attention.h"
#include "backends/gpu/kernels/quantize.h"

namespace quern::gpu {

// A block takes one split of one token, and its warps take a page each. Their partial results meet in shared memory as
// [page][head]. Of a token with several splits, the block that ends last merges them all.
template <int kSlice, bool kLatent = false>
struct DecodeAttention {
  static constexpr int kStride = kSlice + kPartialExtra;
  // A thread merges four features.
  static constexpr int kHeadThreads = kSlice / 4;

  using Args = AttentionArgs;
  struct alignas(16) Shared {
    bool is_last;
  };

  struct Tile {
    int cache_head;
    int first_head;
    int heads;
  };

  struct Merged {
    Softmax softmax;
    Four sums = {};

    // `count` partial results, `stride` floats apart. A few are loaded together.
    QUERN_DEVICE void add(const float* partial, int64_t stride, int count, int feature) {
      constexpr int kTogether = 4;
      for (int first = 0; first < count; first += kTogether) {
        Four later[kTogether];
        Words<2> weights[kTogether];
        QUERN_UNROLL
        for (int i = 0; i < kTogether; ++i) {
          const float* one = partial + smaller(first + i, count - 1) * stride;
          later[i] = four_at(one + feature);
          weights[i] = load_words<2>(one + kSlice);
        }
        QUERN_UNROLL
        for (int i = 0; i < kTogether; ++i) {
          if (first + i >= count) break;
          const Softmax::Fades fades =
              softmax.merge({__uint_as_float(weights[i].at[0]), __uint_as_float(weights[i].at[1])});
          QUERN_UNROLL
          for (int j = 0; j < 4; ++j) sums.at[j] = fades(sums.at[j], later[i].at[j]);
        }
      }
    }
  };

  QUERN_DEVICE static void put(const Softmax& softmax, float* partial) {
    partial[kSlice] = softmax.largest;
    partial[kSlice + 1] = softmax.total;
  }

  QUERN_DEVICE static void attend(const Args& args, const Tile& tile, const KvSplit& split, int page, float* out) {
    LaneQueries queries;
    QUERN_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      queries.heads[r] = split.row * args.queries.heads + tile.first_head + smaller(line(), tile.heads - 1);
      queries.positions[r] = split.position;
    }
    const uint8_t* address = args.batch->pages[split.table + page];
    // The older positions are there already, and the newest will replace what is cached.
    prefetch_for_warp(address + args.keys.offset + tile.cache_head * args.keys.head_bytes, args.keys.head_bytes);
    if (!kLatent)
      prefetch_for_warp(address + args.values.offset + tile.cache_head * args.values.head_bytes,
                        args.values.head_bytes);
    wait_for_inputs();
    const PageAttention<kLatent> attention(args, address, tile.cache_head, page * kPagePositions, queries,
                                           split.position, split.position);
    const bool kept = line() < tile.heads;
    out += line() * kStride;
    if (kept && part() == 0) put(attention.softmax[0], out);
    QUERN_UNROLL
    for (int own = 0; own < kSlice / kFeatureBlock; ++own) {
      const int block = blockIdx.z * (kSlice / kFeatureBlock) + own;
      if (block >= args.values.blocks) break;
      float sums[kBlockTiles][4];
      attention.sum_values(block, sums);
      QUERN_UNROLL
      for (int n = 0; n < kBlockTiles * kLaneTokens; ++n) {
        if (kept)
          out[own * kFeatureBlock + n / kLaneTokens * kTileTokens + lane_token(n)] =
              sums[n / kLaneTokens][n % kLaneTokens];
      }
    }
  }

  QUERN_DEVICE static void run_split(const Args& args, const Tile& tile, int index, Shared& shared) {
    const KvSplit split = args.batch->splits[args.table].at[index];
    const int first_page =
        larger(split.split * kSplitPages, first_visible(split.position, args.window) / kPagePositions);
    const int pages = smaller((split.split + 1) * kSplitPages, split.position / kPagePositions + 1) - first_page;
    float* of_pages = memory_after<float>(shared);
    for (int i = warp(); i < pages; i += kWarps)
      attend(args, tile, split, first_page + i, of_pages + i * tile.heads * kStride);
    wait_for_inputs();
    __syncthreads();

    const int head = thread() / kHeadThreads;
    const int feature = thread() % kHeadThreads * 4;
    const int column = blockIdx.z * kSlice + feature;
    const int count = head < tile.heads ? args.values.width - column : 0;
    Merged merged;
    if (count > 0) merged.add(of_pages + head * kStride, tile.heads * kStride, pages, feature);
    if (split.count > 1) {
      const int64_t stride = int64_t{args.queries.heads} * gridDim.z * kStride;
      float* partial = args.partial + (count > 0 ? ((tile.first_head + head) * gridDim.z + blockIdx.z) * kStride : 0);
      if (count > 0) four_at(partial + index * stride + feature) = merged.sums;
      if (count > 0 && feature == 0) put(merged.softmax, partial + index * stride);
      __syncthreads();
      if (thread() == 0) {
        int* arrivals = args.arrivals + (int64_t{split.row} * gridDim.y + blockIdx.y) * gridDim.z + blockIdx.z;
        shared.is_last = arrive(arrivals) == split.count - 1;
        if (shared.is_last) *arrivals = 0;
      }
      __syncthreads();
      if (!shared.is_last) return;
      merged = {};
      if (count > 0) merged.add(partial + split.first * stride, stride, split.count, feature);
    }
    const float factor = count > 0 ? merged.softmax.normalizer(sink_of(args, tile.first_head + head)) : 0;
    write_output(args.out, split.row, (tile.first_head + head) * args.values.width + column, count,
                 times(merged.sums, factor));
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const int group_tiles = parts_of(args.group, kDecodeHeads);
    const int cache_head = blockIdx.y / group_tiles;
    const int in_group = blockIdx.y % group_tiles * kDecodeHeads;
    const Tile tile = {cache_head, cache_head * args.group + in_group, smaller(args.group - in_group, kDecodeHeads)};
    for (int index = blockIdx.x; index < args.batch->splits[args.table].count; index += gridDim.x) {
      run_split(args, tile, index, shared);
      __syncthreads();
    }
  }
};

// A warp takes 16 of a run's queries, numbered [token][head of the group], through all their pages. Neighbouring warps
// read the same ones at about the same time, so most loads hit the L1 cache. The splits so far are merged in `out`.
template <int kSlice, bool kLatent = false>
struct PrefillAttention {
  static constexpr int kBlocksTogether = kSlice == 64 ? 2 : 1;
  static constexpr bool kWantsCache = true;
  static constexpr int kBlocks = kSlice / kFeatureBlock;

  using Args = AttentionArgs;
  // Of one of a lane's rows.
  struct Results {
    Softmax merged;
    float* out;  // its first feature of the slice
    int count;   // the features from there on
    float sink;
  };
  // What each thread needs only now and then. Its registers are full.
  struct Shared {
    LaneQueries queries[kBlockThreads];
    Results results[kBlockThreads][kLaneRows];
  };

  struct Split {
    Softmax softmax[kLaneRows];
    float sums[kBlocks][kBlockTiles][4] = {};

    QUERN_DEVICE void add(const Args& args, const PageAttention<kLatent>& page) {
      Softmax::Fades fades[kLaneRows];
      QUERN_UNROLL
      for (int r = 0; r < kLaneRows; ++r) fades[r] = softmax[r].merge(page.softmax[r]);
      QUERN_UNROLL
      for (int own = 0; own < kBlocks; ++own) {
        const int block = blockIdx.z * kBlocks + own;
        if (block >= args.values.blocks) break;
        float later[kBlockTiles][4];
        page.sum_values(block, later);
        QUERN_UNROLL
        for (int n = 0; n < 4 * kBlockTiles; ++n)
          sums[own][n / 4][n % 4] = fades[n % 4 / kLaneTokens](sums[own][n / 4][n % 4], later[n / 4][n % 4]);
      }
    }

    QUERN_DEVICE void merge_into(Results& results, int r, bool is_last) const {
      const bool is_first = results.merged.total == 0;
      const Softmax::Fades fades = results.merged.merge(softmax[r]);
      const float factor = is_last ? results.merged.normalizer(results.sink) : 1;
      const int count = results.count;
      float* out = results.out;
      float earlier[kSlice / kTileTokens][kLaneTokens];
      QUERN_UNROLL
      for (int n = 0; n < kSlice / kParts; ++n) {
        const int feature = n / kLaneTokens * kTileTokens + n % kLaneTokens;
        earlier[n / kLaneTokens][n % kLaneTokens] = !is_first && feature < count ? out[feature] : 0;
      }
      QUERN_UNROLL
      for (int n = 0; n < kSlice / kParts; ++n) {
        const int tile = n / kLaneTokens;
        const int feature = tile * kTileTokens + n % kLaneTokens;
        const float sum = sums[tile / kBlockTiles][tile % kBlockTiles][r * kLaneTokens + n % kLaneTokens];
        if (feature < count) out[feature] = fades(earlier[tile][n % kLaneTokens], sum) * factor;
      }
    }
  };

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    if (static_cast<int>(blockIdx.y) >= args.batch->runs.count) return;
    const QueryRun run = args.batch->runs.at[blockIdx.y];
    const int head_tiles = kQueryRunTokens * args.group / kBandRows;
    const int item = blockIdx.x * kWarps + same_in_warp(warp());
    const int cache_head = item / head_tiles;
    const int first_query = item % head_tiles * kBandRows;
    const int last_query = smaller(first_query + kBandRows, run.tokens * args.group) - 1;
    if (cache_head * args.group >= args.queries.heads || last_query < first_query) return;

    const RowInfo& info = args.batch->rows[run.first_row];
    LaneQueries& queries = shared.queries[thread()];
    QUERN_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const int query = smaller(first_query + lane_row(r), last_query);
      const int row = run.first_row + query / args.group;
      const int head = cache_head * args.group + query % args.group;
      const int feature = blockIdx.z * kSlice + lane_token(0);
      shared.results[thread()][r] = {{},
                                     row_of(args.out.rows, row) + head * args.values.width + feature,
                                     first_query + lane_row(r) <= last_query ? args.values.width - feature : 0,
                                     sink_of(args, head)};
      queries.heads[r] = row * args.queries.heads + head;
      queries.positions[r] = info.position + query / args.group;
    }
    const int earliest = same_in_warp(info.position + first_query / args.group);
    const int latest = same_in_warp(info.position + last_query / args.group);
    uint8_t* const* pages = args.batch->pages + info.tables[args.table];
    const int first_page = first_visible(earliest, args.window) / kPagePositions;
    wait_for_inputs();

    for (int page = first_page; page * kPagePositions <= latest;) {
      Split split;
      QUERN_ROLLED
      do {
        limit_reordering();
        split.add(args, PageAttention<kLatent>(args, pages[page], cache_head, page * kPagePositions, queries, earliest,
                                               latest));
        ++page;
      } while (page % kSplitPages != 0 && page * kPagePositions <= latest);
      QUERN_UNROLL
      for (int r = 0; r < kLaneRows; ++r)
        split.merge_into(shared.results[thread()][r], r, page * kPagePositions > latest);
    }
  }
};

}  // namespace quern::gpu
