// The GEMM microkernel for float weights: one band times a few tokens. A lane is a weight row, and inputs stay floats.
#pragma once

#include "backends/cpu/kernels/block_tile.h"

// A quarter of the block formats' columns, since a panel of floats is four times as large.
constexpr int kFloatSliceColumns = kSliceColumns / 4;

template <bool kForBF16>
void copy_input(const float* in, int count, uint8_t* out, int64_t slice_stride) {
  for (int i = 0; i < round_up(count, kFloatBlock); i += kLanes) {
    const Floats floats = i < count ? load_up_to(in + i, count - i) : Floats{};
    store(out + i / kFloatSliceColumns * slice_stride + i % kFloatSliceColumns * sizeof(float),
          kForBF16 ? BF16::inputs(floats) : floats);
  }
}

// The panel is a packed F32 band.
template <class Format>
void expand_floats(const uint8_t* packed, int blocks, uint8_t* panel) {
  for (int pair = 0; pair < blocks * kFloatBlock / 2; ++pair) {
    QUERN_UNROLL
    for (int i = 0; i < 2 * kBandVectors; ++i, panel += sizeof(Floats))
      store(panel, Format::weights({packed, i % kBandVectors}, 2 * pair + i / kBandVectors));
  }
}

template <class Format, int kTokens>
struct FloatTile {
  static void multiply(const Tile& tile) {
    float* const out = tile.sums;
    Floats sums[kTokens][kBandVectors];
    QUERN_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      QUERN_UNROLL
      for (int v = 0; v < kBandVectors; ++v) sums[t][v] = load(out + t * kSumStride + v * kLanes);
    }
    const auto* input = reinterpret_cast<const float*>(tile.input);
    const uint8_t* ahead = tile.ahead;
    for (int block = 0; block < tile.blocks; ++block) {
      ahead = fetch_lines(ahead, tile.ahead_lines);
      QUERN_ROLLED
      for (int four = block * kFloatBlock / 4; four < (block + 1) * kFloatBlock / 4; ++four) {
        const int first = 4 * four;
        QUERN_UNROLL
        for (int i = 0; i < 4; ++i) {
          Floats weights[kBandVectors];
          QUERN_UNROLL
          for (int v = 0; v < kBandVectors; ++v) weights[v] = Format::weights({tile.weights, v}, first + i);
          QUERN_UNROLL
          for (int t = 0; t < kTokens; ++t) {
            const auto factor = bits_as<Floats>(splat_element(input + t * kFloatSliceColumns + first, i));
            QUERN_UNROLL
            for (int v = 0; v < kBandVectors; ++v) sums[t][v] = fma(weights[v], factor, sums[t][v]);
          }
        }
      }
    }
    QUERN_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      QUERN_UNROLL
      for (int v = 0; v < kBandVectors; ++v) store(out + t * kSumStride + v * kLanes, sums[t][v]);
    }
  }
};
