// Flash attention over the paged cache. A block takes up to 16 queries through the pages of a split in order, and splits
// are merged in order. Prompts and decoding run this one shader, so they give a token the same bits.
//
// Each run of 64 threads has every fourth query. A thread scores one position of a page, and then sums two features.
#include "activations.slangh"
#include "cache.slangh"

// As in dispatches.cpp. Decoding leaves each split's result in memory, and a second dispatch merges them.
static const int kPrefill = 0;
static const int kDecodeSplits = 1;
static const int kMergeSplits = 2;

static const int kQueries = 16;
static const int kOwnQueries = kQueries / kWarps;

groupshared uint4 queries[kQueries][kMaxHeadWidth / 8];
groupshared float weights[kQueries][kPagePositions];
groupshared float subgroup_tops[kQueries][kWarpLanes / 4];

// Of some positions: their largest score, the total of their weights 2^(score - largest), and two weighted sums.
struct Partial {
  float largest = kLowest;
  float total = 0;
  float2 sums = 0;

  // Positions that are all masked change no bit.
  [mutating]
  void merge(Partial later) {
    const float top = max(largest, later.largest);
    const float2 fades = {fade(largest, top), fade(later.largest, top)};
    largest = top;
    total = total * fades.x + later.total * fades.y;
    sums = sums * fades.x + later.sums * fades.y;
  }
};

// 2^(score - top), exactly 1 or 0 at the ends.
float fade(float score, float top) { return score == top ? 1 : score - top < -120 ? 0 : exp2(score - top); }

int first_visible(int position, int window) { return window > 0 ? max(position + 1 - window, 0) : 0; }

// Queries are numbered [token][head among `heads`], from `first` on.
struct Tile {
  int cache_head;
  int first_head;
  int heads;
  int first;
  int count;
  int first_row;
  int first_position;
  int table;

  int token(int query) { return (first + query) / heads; }
  int head(int query) { return first_head + (first + query) % heads; }
  int position(int query) { return first_position + token(query); }
};

struct Worker {
  AttentionArgs* args;
  Tile tile;
  int warp;
  int lane;
  int feature;  // the first of its two
  bool has_features;

  int query(int own) { return warp + own * kWarps; }

  void load_queries() {
    const int octets = args.keys.blocks * kBlockOctets;
    GroupMemoryBarrierWithGroupSync();
    for (int q = warp; q < tile.count; q += kWarps) {
      uint4* from = (uint4*)args.queries.data + ((tile.first_row + tile.token(q)) * args.queries.heads + tile.head(q)) * octets;
      for (int octet = lane; octet < octets; octet += kWarpLanes) queries[q][octet] = from[octet];
    }
    GroupMemoryBarrierWithGroupSync();
  }

  float4 scores_of(CachedHead keys) {
    float4 scores = 0;
    for (int octet = 0; octet < keys.blocks * kBlockOctets; ++octet) {
      float4 key[2];
      keys.load_octet(lane, octet, key[0], key[1]);
      [unroll]
      for (int own = 0; own < kOwnQueries; ++own) {
        if (query(own) < tile.count) {
          const uint4 given = queries[query(own)][octet];
          [unroll]
          for (int i = 0; i < 4; ++i) {
            const float2 pair = from_halves(given[i]);
            scores[own] = fma(pair.y, key[i / 2][i % 2 * 2 + 1], fma(pair.x, key[i / 2][i % 2 * 2], scores[own]));
          }
        }
      }
    }
    return scores;
  }

  // Leaves the weights in shared memory, and fades what came before.
  void weigh(float4 scores, int position, inout Partial split[kOwnQueries]) {
    [unroll]
    for (int own = 0; own < kOwnQueries; ++own) {
      const int last = tile.position(query(own));
      if (args.score_cap != 0) scores[own] = soft_cap(scores[own], args.score_cap * kLog2E);
      if (position > last || position < first_visible(last, args.window)) scores[own] = kLowest;
      const float top = WaveActiveMax(scores[own]);
      if (WaveGetLaneIndex() == 0) subgroup_tops[query(own)][lane / WaveGetLaneCount()] = top;
    }
    GroupMemoryBarrierWithGroupSync();
    [unroll]
    for (int own = 0; own < kOwnQueries; ++own) {
      float top = split[own].largest;
      for (int i = 0; i < kWarpLanes / WaveGetLaneCount(); ++i) top = max(top, subgroup_tops[query(own)][i]);
      weights[query(own)][lane] = scores[own] == kLowest ? 0 : fade(scores[own], top);
      const float factor = fade(split[own].largest, top);
      split[own] = {top, split[own].total * factor, split[own].sums * factor};
    }
    GroupMemoryBarrierWithGroupSync();
  }

  // Nothing past the latest query's position is read, since it was never written.
  void add_split(int index, inout Partial split[kOwnQueries]) {
    const int latest = tile.position(tile.count - 1);
    const int end = min((index + 1) * kSplitPages, latest / kPagePositions + 1);
    const bool latent = args.keys.latent;
    for (int page = max(index * kSplitPages, first_visible(tile.position(0), args.window) / kPagePositions); page < end; ++page) {
      const uint64_t address = args.batch.pages[tile.table + page];
      const int written = min(latest + 1 - page * kPagePositions, kPagePositions);
      const CachedHead keys = CachedHead(__getAddress(args.keys), true, address, tile.cache_head);
      weigh(lane < written && warp < tile.count ? scores_of(keys) : 0, page * kPagePositions + lane, split);
      const CachedHead values = CachedHead(latent ? __getAddress(args.keys) : __getAddress(args.values), latent, address, tile.cache_head);
      for (int position = 0; position < (has_features && warp < tile.count ? written : 0); ++position) {
        const float2 value = values.load_pair(position, feature);
        [unroll]
        for (int own = 0; own < kOwnQueries; ++own) {
          const float weight = weights[query(own)][position];
          split[own].total += weight;
          split[own].sums = fma(float2(weight), value, split[own].sums);
        }
      }
    }
  }

  float* partial_of(int entry, int query, int slice) {
    const int index = (entry * args.queries.heads + tile.head(query)) * constants.grid_z + slice;
    return args.partial + int64_t(index) * (constants.slice + kPartialExtra);
  }

  void finish(int query, Partial merged) {
    Partial all = merged;
    const int head = tile.head(query);
    if (args.sinks != nullptr) all.merge(Partial(or_else(args.sinks, head, 0.0) * kLog2E, 1, 0));
    float* place = row_of(args.out_.rows, tile.first_row + tile.token(query)) + (head * args.values.width + feature);
    place[0] = all.sums.x / all.total;
    if (feature + 1 < args.values.width) place[1] = all.sums.y / all.total;
  }
};

// The block's tile number `index`, and its splits. Returns false if it has no more.
bool find_work(AttentionArgs* args, int3 block, int index, out Tile tile, out int2 splits) {
  tile = {};
  splits = 0;
  const int group = args.group;
  if (constants.variant == kPrefill) {
    if (index > block.x || block.y >= args.batch.runs.count) return false;
    const QueryRun run = args.batch.runs.at[block.y];
    RowInfo* info = args.batch.rows + run.first_row;
    const int head_tiles = kQueryRunTokens * group / kQueries;
    const int cache_head = block.x / head_tiles;
    const int first = block.x % head_tiles * kQueries;
    tile = {cache_head, cache_head * group, group, first, min(run.tokens * group - first, kQueries),
            run.first_row, info.position, info.tables[args.table]};
    splits = int2(first_visible(tile.position(0), args.window), tile.position(tile.count - 1)) / kSplitPositions;
    return tile.count > 0 && tile.first_head < args.queries.heads;
  }
  if (index >= args.batch.splits[args.table].count) return false;
  const KvSplit split = args.batch.splits[args.table].at[index];
  const int group_tiles = parts_of(group, kDecodeHeads);
  const int cache_head = block.y / group_tiles;
  const int first = block.y % group_tiles * kDecodeHeads;
  tile = {cache_head, cache_head * group, group, first, min(group - first, kDecodeHeads), split.row, split.position, split.table};
  // For merging, these count entries from the row's first, and the row's other entries have none.
  splits = constants.variant == kDecodeSplits ? int2(split.split) : int2(0, index == split.first ? split.count - 1 : -1);
  return true;
}

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  Worker worker;
  worker.args = (AttentionArgs*)constants.arguments;
  worker.warp = thread / kWarpLanes;
  worker.lane = thread % kWarpLanes;
  const int in_slice = 2 * worker.lane;
  worker.feature = block.z * constants.slice + in_slice;
  worker.has_features = in_slice < constants.slice && worker.feature < worker.args.values.width;

  int2 splits;
  for (int index = block.x; find_work(worker.args, block, index, worker.tile, splits); index += constants.grid_x) {
    Partial all[kOwnQueries] = {Partial(), Partial(), Partial(), Partial()};
    if (constants.variant != kMergeSplits) worker.load_queries();
    for (int split = splits.x; split <= splits.y; ++split) {
      Partial later[kOwnQueries] = {Partial(), Partial(), Partial(), Partial()};
      if (constants.variant != kMergeSplits) worker.add_split(split, later);
      [unroll]
      for (int own = 0; own < kOwnQueries; ++own) {
        if (worker.has_features && worker.query(own) < worker.tile.count) {
          if (constants.variant == kMergeSplits) {
            float* from = worker.partial_of(index + split, worker.query(own), block.z);
            later[own] = {from[constants.slice], from[constants.slice + 1], {from[in_slice], from[in_slice + 1]}};
          }
          if (constants.variant == kDecodeSplits) {
            float* to = worker.partial_of(index, worker.query(own), block.z);
            *(float2*)(to + in_slice) = later[own].sums;
            if (in_slice == 0) *(float2*)(to + constants.slice) = {later[own].largest, later[own].total};
          } else {
            all[own].merge(later[own]);
            if (split == splits.y) worker.finish(worker.query(own), all[own]);
          }
        }
      }
    }
  }
}
