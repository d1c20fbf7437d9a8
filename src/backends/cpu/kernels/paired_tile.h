// The block tile for Arm's `smmla`, which multiplies two tokens by two rows over eight columns:
//
//     inputs:  | token 0: k .. k+7 | token 1: k .. k+7 |
//     codes:   |   row 0: k .. k+7 |   row 1: k .. k+7 |
//     sums:    | t0 r0 | t0 r1 | t1 r0 | t1 r1 |
//
// Scales and float sums are held in that order too, so sums are shuffled only when a tile begins and ends.
#pragma once

#include "backends/cpu/kernels/block_tile.h"

constexpr int kRowPairs = kBandRows / 2;

// Half `which` of `a`, then the same half of `b`.
template <class Vector>
QUERN_INLINE Vector join_halves(Vector a, Vector b, int which) {
  return which == 0 ? __builtin_shufflevector(a, b, 0, 1, 4, 5) : __builtin_shufflevector(a, b, 2, 3, 6, 7);
}

// One block of a panel. Codes are signed, with the offset taken away.
template <Coding kCoding>
struct PairedBlock {
  int8x16_t codes[kCoding.block / 8][kRowPairs];
  Floats scale[kRowPairs];
  Floats min_scale[kRowPairs];
  Ints group_scales[kCoding.groups][kRowPairs];
  int16x8_t mins[kCoding.groups];  // a lane is a row
};

template <Coding kCoding>
void pair_block(const typename PanelBlock<kCoding>::Contents& plain, PairedBlock<kCoding>& out) {
  for (int eight = 0; eight < kCoding.block / 8; ++eight) {
    const auto* steps = &plain.operands[2 * eight / kCoding.group_steps][2 * eight % kCoding.group_steps];
    QUERN_UNROLL
    for (int v = 0; v < kBandVectors; ++v) {
      const uint32x4x2_t rows = vzipq_u32(steps[0][v].parts[0], steps[1][v].parts[0]);
      out.codes[eight][2 * v] = bits_as<int8x16_t>(rows.val[0]) - vdupq_n_s8(kCoding.offset);
      out.codes[eight][2 * v + 1] = bits_as<int8x16_t>(rows.val[1]) - vdupq_n_s8(kCoding.offset);
    }
  }
  QUERN_UNROLL
  for (int pair = 0; pair < kRowPairs; ++pair) {
    const Scales<kCoding.groups>& scales = plain.scales[pair / 2];
    out.scale[pair] = join_halves(scales.scale, scales.scale, pair % 2);
    if constexpr (kCoding.mins) out.min_scale[pair] = join_halves(scales.min_scale, scales.min_scale, pair % 2);
    if constexpr (kCoding.group_scales != Coding::kNone) {
      for (int group = 0; group < kCoding.groups; ++group)
        out.group_scales[group][pair] = join_halves(scales.group_scales[group], scales.group_scales[group], pair % 2);
    }
  }
  if constexpr (kCoding.mins && kCoding.groups > 1) {
    for (int two = 0; two < kCoding.groups / 2; ++two) {
      const int16x8x2_t mins = vuzpq_s16(bits_as<int16x8_t>(plain.scales[0].min_pairs[two]),
                                         bits_as<int16x8_t>(plain.scales[1].min_pairs[two]));
      out.mins[2 * two] = mins.val[0];
      out.mins[2 * two + 1] = mins.val[1];
    }
  }
}

template <class Format>
void expand_paired(const uint8_t* packed, int blocks, uint8_t* panel) {
  constexpr Coding kCoding = panel_coding<Format>();
  for (int b = 0; b < blocks; ++b, packed += Format::kBytes * kBandRows) {
    typename PanelBlock<kCoding>::Contents plain;
    expand_blocks<Format>(packed, 1, reinterpret_cast<uint8_t*>(&plain));
    pair_block<kCoding>(plain, reinterpret_cast<PairedBlock<kCoding>*>(panel)[b]);
  }
}

template <Coding kCoding, int kTokens>
struct PairedTile {
  static constexpr int kSliceBlocks = kSliceColumns / kCoding.block;
  static constexpr int kTokenPairs = (kTokens + 1) / 2;
  // Groups without scales of their own are summed as one.
  static constexpr int kRun = kCoding.group_scales == Coding::kNone ? std::min(kCoding.block, 64) : kCoding.group;
  using Input = InputBlock<kCoding.block>;
  using Block = PairedBlock<kCoding>;
  using Totals = Ints[kTokenPairs][kRowPairs];

  // An odd token is paired with itself.
  static constexpr int second_of(int pair) { return std::min(2 * pair + 1, kTokens - 1); }

  QUERN_INLINE static void add_run(const Block& block, const Input* input, int first, Totals& runs) {
    QUERN_UNROLL
    for (int column = 0; column < kRun; column += 16) {
      QUERN_UNROLL
      for (int t = 0; t < kTokenPairs; ++t) {
        const Ints one = load<Ints>(input[2 * t * kSliceBlocks].codes + first + column);
        const Ints other = load<Ints>(input[second_of(t) * kSliceBlocks].codes + first + column);
        QUERN_UNROLL
        for (int half = 0; half < 2; ++half) {
          const auto inputs = bits_as<int8x16_t>(join_halves(one, other, half));
          const int8x16_t* codes = block.codes[first / 8] + (column / 8 + half) * kRowPairs;
          QUERN_UNROLL
          for (int r = 0; r < kRowPairs; ++r) runs[t][r] = vmmlaq_s32(runs[t][r], inputs, codes[r]);
        }
      }
    }
  }

  QUERN_INLINE static void add_group(const Block& block, const Input* input, int group, Totals& totals) {
    Totals runs = {};
    add_run(block, input, group * kRun, runs);
    QUERN_UNROLL
    for (int i = 0; i < kTokenPairs * kRowPairs; ++i) {
      const int r = i % kRowPairs;
      totals[i / kRowPairs][r] =
          add_group_sum<kCoding>(totals[i / kRowPairs][r], runs[i / kRowPairs][r], block.group_scales[group][r]);
    }
  }

  // For each row, the sum of its groups' mins times one token's sums of codes.
  QUERN_INLINE static int32x4x2_t min_products(const Block& block, const Input& input) {
    int32x4x2_t products = {};
    QUERN_UNROLL
    for (int group = 0; group < kCoding.groups; ++group) {
      auto eight = load<Ints>(input.extra + group / 8 * 4);
      settle(eight);
      const int16_t sum = bits_as<int16x8_t>(eight)[group % 8];
      products.val[0] = vmlal_n_s16(products.val[0], vget_low_s16(block.mins[group]), sum);
      products.val[1] = vmlal_high_n_s16(products.val[1], block.mins[group], sum);
    }
    return products;
  }

  QUERN_INLINE static void add_scaled(const Block& block, const Input& one, const Input& other,
                                      const Ints (&totals)[kRowPairs], Floats (&sums)[kRowPairs]) {
    const Floats input_scales = vcombine_f32(vdup_n_f32(one.scale), vdup_n_f32(other.scale));
    QUERN_UNROLL
    for (int r = 0; r < kRowPairs; ++r)
      sums[r] = fma(scaled_total<kCoding>(totals[r], block.scale[r]), input_scales, sums[r]);
    if constexpr (kCoding.mins && kCoding.groups == 1) {
      const Floats input_sums = vcombine_f32(vdup_n_f32(load<float>(one.extra)), vdup_n_f32(load<float>(other.extra)));
      QUERN_UNROLL
      for (int r = 0; r < kRowPairs; ++r) sums[r] = fma(block.min_scale[r], input_sums, sums[r]);
    } else if constexpr (kCoding.mins) {
      const int32x4x2_t first = min_products(block, one);
      const int32x4x2_t second = min_products(block, other);
      QUERN_UNROLL
      for (int r = 0; r < kRowPairs; ++r) {
        const Floats mins = to_floats(join_halves<Ints>(first.val[r / 2], second.val[r / 2], r % 2));
        sums[r] = fma(mins * block.min_scale[r], input_scales, sums[r]);
      }
    }
  }

  static void multiply(const Tile& tile) {
    float* const out = tile.sums;
    Floats sums[kTokenPairs][kRowPairs];
    QUERN_UNROLL
    for (int i = 0; i < kTokenPairs * kRowPairs; ++i) {
      const int t = i / kRowPairs;
      const int r = i % kRowPairs;
      sums[t][r] =
          vcombine_f32(vld1_f32(out + 2 * t * kSumStride + 2 * r), vld1_f32(out + second_of(t) * kSumStride + 2 * r));
    }
    const auto* input = reinterpret_cast<const Input*>(tile.input);
    const auto* block = reinterpret_cast<const Block*>(tile.weights);
    const uint8_t* ahead = tile.ahead;
    const int lines = tile.ahead_lines;
    QUERN_ROLLED
    for (const Input* end = input + tile.blocks; input < end; ++input, ++block) {
      ahead = fetch_lines(ahead, lines);
      Totals totals;
      QUERN_UNROLL
      for (int i = 0; i < kTokenPairs * kRowPairs; ++i)
        totals[i / kRowPairs][i % kRowPairs] = Ints{} + (kCoding.groups == 1 ? kBiasedZero : 0);
      QUERN_ROLLED
      for (int run = 0; run < kCoding.block / kRun; ++run) {
        if constexpr (kCoding.group_scales == Coding::kNone) add_run(*block, input, run * kRun, totals);
        if constexpr (kCoding.group_scales != Coding::kNone) add_group(*block, input, run, totals);
      }
      QUERN_UNROLL
      for (int t = 0; t < kTokenPairs; ++t)
        add_scaled(*block, input[2 * t * kSliceBlocks], input[second_of(t) * kSliceBlocks], totals[t], sums[t]);
    }
    QUERN_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      QUERN_UNROLL
      for (int v = 0; v < kBandVectors; ++v) {
        store(out + token * kSumStride + v * kLanes,
              join_halves(sums[token / 2][2 * v], sums[token / 2][2 * v + 1], token % 2));
      }
    }
  }
};
