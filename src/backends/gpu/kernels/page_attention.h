// One warp's attention of 16 queries over one page, on the matrix instructions. Both attention kernels are made of it.
//
// Queries are the instructions' rows, and keys and values go straight from the page to their other operand. Positions
// are dealt to the tiles so that a lane's scores are those of 8 neighbours in each run of 32. Its weights then meet
// one 16-byte load of a feature's values.
#pragma once

#include "backends/gpu/kernels/heads.h"

namespace quern::gpu {

// Of some positions: their largest score, and the total of their weights 2^(score - largest).
struct Softmax {
  float largest = kLowest;
  float total = 0;

  // The factors of the weighted sums so far and of the later ones.
  struct Fades {
    float earlier;
    float later;
    QUERN_DEVICE float operator()(float sum, float more) const { return fmaf(sum, earlier, more * later); }
  };

  // Positions that are all masked change no bit.
  QUERN_DEVICE Fades merge(const Softmax& later) {
    const float top = fmaxf(largest, later.largest);
    const Fades fades = {fast_exp2(largest - top), fast_exp2(later.largest - top)};
    largest = top;
    total = fades(total, later.total);
    return fades;
  }

  // What the weighted sums are multiplied by in the end. The sink is one more score, which has no value.
  QUERN_DEVICE float normalizer(float sink) const {
    Softmax all = *this;
    const Fades fades = all.merge({sink, 1});
    return fades.earlier / all.total;
  }
};

QUERN_DEVICE float sink_of(const AttentionArgs& args, int head) {
  return args.sinks != nullptr ? args.sinks[head] * kLog2E : kLowest;
}

QUERN_DEVICE int first_visible(int position, int window) { return window > 0 ? larger(position + 1 - window, 0) : 0; }

struct LaneQueries {
  uint32_t heads[kLaneRows];  // row * heads + head
  int positions[kLaneRows];
};

template <bool kLatent>
class PageAttention {
 public:
  Softmax softmax[kLaneRows];

  // `start` is the page's first position. The warp's queries have positions from `earliest` to `latest`.
  QUERN_DEVICE PageAttention(const AttentionArgs& args, const uint8_t* page, int head, int start,
                             const LaneQueries& queries, int earliest, int latest)
      : cache_(kLatent ? args.keys : args.values),
        values_(in_device_memory(page) + cache_.offset + head * cache_.head_bytes),
        written_(latest + 1 - start) {
    const uint8_t* keys = in_device_memory(page) + args.keys.offset + head * args.keys.head_bytes;
    float scores[kTiles][4] = {};
    QUERN_ROLLED
    for (int block = 0; block < args.keys.blocks; ++block) {
      uint32_t given[2][kLaneRows][2];
      load_queries(args, queries, block, given);
      if (args.keys.bytes) {
        add_scores(given, scores, [&](int tile) {
          const int position = position_of(0, line()) + position_of(tile, 0);
          const uint32_t scale = *reinterpret_cast<const uint16_t*>(keys + scale_offset(args.keys, position, block));
          const uint32_t both = scale * 0x10001;
          return widen(keys + block * kBlockElements + key_index(position, 8 * part()), {{both, both, both, both}});
        });
      } else {
        const uint8_t* first = keys + 2 * (key_index(position_of(0, line()), 8 * part()) + block * kBlockElements);
        add_scores(given, scores,
                   [&](int tile) { return load_words<4>(first + 2 * key_index(position_of(tile, 0), 0)); });
      }
    }
    if (args.score_cap != 0) cap(args.score_cap * kLog2E, scores);
    if (start < first_visible(latest, args.window) || start + kPagePositions > earliest + 1)
      mask(queries, args.window, start, scores);
    weigh(scores);
  }

  // The weighted sums of a block of features. Sum i of a tile is for its feature `lane_token(i)`.
  QUERN_DEVICE void sum_values(int block, float (&sums)[kBlockTiles][4]) const {
    Words<4> loaded[kBlockTiles][2];
    const int first = value_index(8 * part(), line()) + block * kBlockElements;
    if constexpr (kLatent) {
      transpose_keys(block, loaded);
    } else if (cache_.bytes) {
      QUERN_UNROLL
      for (int i = 0; i < 2 * kBlockTiles; ++i) {
        loaded[i / 2][i % 2] = widen(values_ + first + value_index(i % 2 * 32, i / 2 * kTileTokens),
                                     load_words<4>(values_ + scale_offset(cache_, i % 2 * 32 + 8 * part(), block)));
      }
    } else {
      QUERN_UNROLL
      for (int i = 0; i < 2 * kBlockTiles; ++i)
        loaded[i / 2][i % 2] = load_words<4>(values_ + 2 * first + 2 * value_index(i % 2 * 32, i / 2 * kTileTokens));
    }
    // What was never written may be NaN, which a weight of zero would not remove.
    if (written_ < kPagePositions) {
      QUERN_UNROLL
      for (int i = 0; i < 8; ++i) {
        const int left = written_ - (i / 4 * 32 + 8 * part() + i % 4 * 2);
        const uint32_t kept = left >= 2 ? 0xFFFFFFFF : left == 1 ? 0xFFFF : 0;
        QUERN_UNROLL
        for (Words<4>(&tile)[2] : loaded) tile[i / 4].at[i % 4] &= kept;
      }
    }
    QUERN_UNROLL
    for (int n = 0; n < 4 * kBlockTiles; ++n) sums[n / 4][n % 4] = 0;
    QUERN_UNROLL
    for (int n = 0; n < 4 * kBlockTiles; ++n) {
      const int quarter = n / kBlockTiles;
      const Words<4>& eight = loaded[n % kBlockTiles][quarter / 2];
      multiply_halves(sums[n % kBlockTiles], weights_[quarter],
                      {eight.at[quarter % 2 * 2], eight.at[quarter % 2 * 2 + 1]});
    }
  }

 private:
  static constexpr int kTiles = kPagePositions / kTileTokens;
  // Weights are raised by this power of 2, so that small ones stay normal as F16s.
  static constexpr float kHeadroom = 10;

  QUERN_DEVICE static int position_of(int tile, int column) {
    return tile / (kTiles / 2) * 32 + column / kLaneTokens * 8 + tile % (kTiles / 2) * kLaneTokens +
           column % kLaneTokens;
  }

  // The word's first or second two bytes as F16s. Under the exponent of 1,024, a byte stands for 1,024 more than its
  // value.
  QUERN_DEVICE static uint32_t widen_pair(uint32_t bytes, int pair, uint32_t scales) {
    constexpr uint32_t kOnes = 0x3C003C00;
    constexpr uint32_t kMinus1152 = 0xE480E480;
    const uint32_t raised = pick_bytes(bytes, 0x64646464, pair == 0 ? 0x4140 : 0x4342);
    return fma_halves(fma_halves(raised, kOnes, kMinus1152), scales, 0);
  }

  // Eight bytes as F16s.
  QUERN_DEVICE static Words<4> widen(const uint8_t* place, const Words<4>& scales) {
    const Words<2> bytes = load_words<2>(place);
    Words<4> halves;
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) halves.at[i] = widen_pair(bytes.at[i / 2], i % 2, scales.at[i]);
    return halves;
  }

  // The lane's feature of each tile comes in one load for each position. Two positions then make a word.
  QUERN_DEVICE void transpose_keys(int block, Words<4> (&loaded)[kBlockTiles][2]) const {
    const int first = key_index(8 * part(), line() * kBlockTiles) + block * kBlockElements;
    if (cache_.bytes) {
      QUERN_UNROLL
      for (int i = 0; i < 8; ++i) {
        const int position = i / 4 * 32 + i % 4 * 2;
        const auto bytes_at = [&](int at) {
          return load_words<1>(values_ + (first & ~3) + key_index(at, 0)).at[0] >> (first % 4 * 8);
        };
        const uint32_t scales = load_words<4>(values_ + scale_offset(cache_, i / 4 * 32 + 8 * part(), block)).at[i % 4];
        QUERN_UNROLL
        for (int tile = 0; tile < kBlockTiles; ++tile) {
          const uint32_t pairs = pick_bytes(bytes_at(position), bytes_at(position + 1), tile < 2 ? 0x5140 : 0x7362);
          loaded[tile][i / 4].at[i % 4] = widen_pair(pairs, tile % 2, scales);
        }
      }
      return;
    }
    QUERN_UNROLL
    for (int i = 0; i < 8; ++i) {
      const uint8_t* place = values_ + 2 * first + 2 * key_index(i / 4 * 32 + i % 4 * 2, 0);
      const auto even = load_words<kBlockTiles / 2>(place);
      const auto odd = load_words<kBlockTiles / 2>(place + 2 * key_index(1, 0));
      QUERN_UNROLL
      for (int tile = 0; tile < kBlockTiles; ++tile)
        loaded[tile][i / 4].at[i % 4] =
            pick_bytes(even.at[tile / 2], odd.at[tile / 2], tile % 2 == 0 ? 0x5410 : 0x7632);
    }
  }

  QUERN_DEVICE static void load_queries(const AttentionArgs& args, const LaneQueries& queries, int block,
                                        uint32_t (&given)[2][kLaneRows][2]) {
    QUERN_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const int64_t first = (int64_t{queries.heads[r]} * args.keys.blocks + block) * kFeatureBlock;
      const Words<4> eight = load_words<4>(args.queries.data + first + 8 * part());
      QUERN_UNROLL
      for (int i = 0; i < 4; ++i) given[i / 2][r][i % 2] = eight.at[i];
    }
  }

  template <class LoadKeys>
  QUERN_DEVICE static void add_scores(const uint32_t (&given)[2][kLaneRows][2], float (&scores)[kTiles][4],
                                      const LoadKeys& load_keys) {
    QUERN_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      const Words<4> keys = load_keys(tile);
      multiply_halves(scores[tile], given[0], {keys.at[0], keys.at[1]});
      multiply_halves(scores[tile], given[1], {keys.at[2], keys.at[3]});
    }
  }

  // limit * tanh(score / limit)
  QUERN_DEVICE static void cap(float limit, float (&scores)[kTiles][4]) {
    const float factor = 2 * fast_inverse(limit);
    QUERN_UNROLL
    for (int n = 0; n < 4 * kTiles; ++n)
      scores[n / 4][n % 4] = fmaf(sigmoid(scores[n / 4][n % 4] * factor), 2 * limit, -limit);
  }

  QUERN_DEVICE static void mask(const LaneQueries& queries, int window, int start, float (&scores)[kTiles][4]) {
    QUERN_UNROLL
    for (int n = 0; n < 4 * kTiles; ++n) {
      // Later positions wrap round to large ages.
      const uint32_t age =
          queries.positions[n % 4 / kLaneTokens] - start - 8 * part() - position_of(n / 4, n % kLaneTokens);
      if (age >= (window > 0 ? window : 1U << 31)) scores[n / 4][n % 4] = -INFINITY;
    }
  }

  QUERN_DEVICE void weigh(const float (&scores)[kTiles][4]) {
    constexpr int kOwn = kPagePositions / kParts;
    QUERN_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      float own[kOwn];
      float largest = kLowest;
      QUERN_UNROLL
      for (int i = 0; i < kOwn; ++i)
        largest = fmaxf(largest, own[i] = scores[i / kLaneTokens][r * kLaneTokens + i % kLaneTokens]);
      largest = largest_of_parts(largest) - kHeadroom;
      float total = 0;
      QUERN_UNROLL
      for (int i = 0; i < kOwn; i += 2) {
        const float first = fast_exp2(own[i] - largest);
        const float second = fast_exp2(own[i + 1] - largest);
        total += first + second;
        weights_[i / 4][r][i / 2 % 2] = to_halves(first, second);
      }
      softmax[r] = {largest, sum_of_parts(total)};
    }
  }

  const CacheArgs& cache_;
  const uint8_t* values_;
  int written_;
  uint32_t weights_[4][kLaneRows][2];
};

}  // namespace quern::gpu
