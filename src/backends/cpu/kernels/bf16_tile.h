// BF16 matmuls for an ISA that adds the products of two columns in one instruction. See BF16 in formats.h.
#pragma once

#include "backends/cpu/kernels/matvec.h"

// A band's slice is then 16 KB, as for the other types.
constexpr int kBf16SliceColumns = kSliceColumns / 2;
constexpr int kBf16InputBytes = 2 * kBf16SliceColumns;
constexpr int kBlockPairs = kFloatBlock / 2;

void round_to_bf16(const float* in, int count, uint8_t* out, int64_t slice_stride) {
  for (int i = 0; i < count; i += kLanes) {
    store_shorts(out + i / kBf16SliceColumns * slice_stride + i % kBf16SliceColumns * 2,
                 BF16::rounded(load_up_to(in + i, count - i)) >> 16);
  }
}

// The panel is the packed slice with its tiny weights cleared, which would otherwise take a fifth of a tile's work.
void clear_tiny_weights(const uint8_t* packed, int blocks, uint8_t* panel) {
  for (size_t at = 0; at < size_t{BF16::kBytes} * kBandRows * blocks; at += sizeof(Words))
    store(panel + at, BF16::without_tiny(load<Words>(packed + at)));
}

template <int kTokens, bool kFromPanel>
void multiply_pairs(const Tile& tile) {
  TileSums<kTokens, true> sums(tile.sums);
  const uint8_t* ahead = tile.ahead;
  for (int block = 0; block < tile.blocks; ++block) {
    ahead = fetch_lines(ahead, tile.ahead_lines);
    QUERN_ROLLED
    for (int pair = block * kBlockPairs; pair < (block + 1) * kBlockPairs; ++pair) {
      Words weights[kBandVectors];
      QUERN_UNROLL
      for (int v = 0; v < kBandVectors; ++v)
        weights[v] = kFromPanel ? Fields{tile.weights, v}.word(4 * pair) : BF16::pair({tile.weights, v}, pair);
      QUERN_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const Ints inputs = splat_element(tile.input + t * kBf16InputBytes, pair);
        QUERN_UNROLL
        for (int v = 0; v < kBandVectors; ++v) sums.held[t][v] = add_pair_products(sums.held[t][v], weights[v], inputs);
      }
    }
  }
  sums.finish();
}

// For FloatMatvec, with a word of two columns as its element.
struct Bf16Pairs {
  static constexpr int kElements = kBlockPairs;
  static constexpr int kSliceBlocks = kBf16SliceColumns / kFloatBlock;
  QUERN_INLINE static Floats add(Floats sums, Fields fields, int pair, Ints inputs) {
    return add_pair_products(sums, BF16::pair(fields, pair), inputs);
  }
};

constexpr MatrixKernels kBf16Kernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return MatrixKernels{.prepare = round_to_bf16,
                       .slice_blocks = Bf16Pairs::kSliceBlocks,
                       .input_slice_bytes = kBf16InputBytes,
                       .tile_tokens = kMaxTileTokens,
                       .panel_bytes = kBf16InputBytes * kBandRows,
                       .many = {clear_tiny_weights, {multiply_pairs<kIndex + 1, true>...}},
                       .few = {nullptr, {multiply_pairs<kIndex + 1, false>...}},
                       .few_tokens = 2 * kMaxTileTokens,
                       .matvec = multiply_in_streams<BF16, FloatMatvec<BF16, Bf16Pairs>>};
}(std::make_integer_sequence<int, kMaxTileTokens>());
