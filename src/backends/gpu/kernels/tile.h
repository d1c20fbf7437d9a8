// One warp's product of some bands and some tiles of tokens, on the matrix instructions.
//
// An instruction gives a group's sum for each row and token. That is scaled and added as a float, group after group,
// by the same operations at every number of tokens.
#pragma once

#include "backends/gpu/kernels/unpack.h"

namespace quern::gpu {

template <int kBands, int kTiles>
struct WarpTile {
  const uint8_t* weights;  // of the first band
  int64_t next_band;
  const uint8_t* inputs;
  const int* input_rows;  // for each token
  int tiles;              // those that have any token
  float sums[kBands][kTiles][4];

  // Chunks first, first + stride, ... of `chunks`.
  template <LayoutId kId>
  QUERN_DEVICE void add_chunks(const uint32_t (&levels)[4], int first, int stride, int chunks) {
    // Otherwise every layout's addresses are worked out ahead of the choice among them, and fill the registers.
    int row = lane_row(0);
    hide(row);
    QUERN_ROLLED
    for (int chunk = first; chunk < chunks; chunk += stride) {
      Piece<kId> pieces[kBands][kLaneRows];
      QUERN_UNROLL
      for (int i = 0; i < kBands * kLaneRows; ++i) {
        pieces[i / kLaneRows][i % kLaneRows].load(weights + i / kLaneRows * next_band + chunk * Piece<kId>::kChunkBytes,
                                                  row + 8 * (i % kLaneRows));
      }
      QUERN_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        if constexpr (Piece<kId>::kFloats) {
          add_floats(pieces, reinterpret_cast<const HalfInputs*>(inputs) + chunk, chunks, step);
        } else {
          add_bytes(pieces, levels, reinterpret_cast<const ByteInputs*>(inputs) + chunk, chunks, step);
        }
      }
    }
  }

  template <class Piece>
  QUERN_DEVICE void add_bytes(const Piece (&pieces)[kBands][kLaneRows], const uint32_t (&levels)[4],
                              const ByteInputs* chunk, int chunks, int step) {
    uint32_t codes[kBands][kLaneRows][2];
    QUERN_UNROLL
    for (int i = 0; i < kBands * kLaneRows; ++i)
      pieces[i / kLaneRows][i % kLaneRows].unpack(step, levels, codes[i / kLaneRows][i % kLaneRows]);
    QUERN_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      if (tile > 0 && tile >= tiles) break;
      const int* rows = input_rows + tile * kTileTokens;
      const Words<2> given = load_words<2>(chunk[rows[line()] * chunks].codes[step][part()]);
      QUERN_UNROLL
      for (int band = 0; band < kBands; ++band) {
        QUERN_UNROLL
        for (int half = 0; half < Piece::kStepGroups; ++half) {
          // Begun at kRounder's bits, a total ends as a float, which spares the slow conversion.
          int totals[4] = {kRounderBits, kRounderBits, kRounderBits, kRounderBits};
          if constexpr (Piece::kStepGroups == 1) {
            multiply_bytes(totals, codes[band], given.at);
          } else {
            uint32_t of_half[kLaneRows];
            QUERN_UNROLL
            for (int r = 0; r < kLaneRows; ++r) of_half[r] = codes[band][r][half];
            multiply_half_step(totals, of_half, given.at[half]);
          }
          QUERN_UNROLL
          for (int i = 0; i < 4; ++i) {
            const Piece& piece = pieces[band][i / kLaneTokens];
            const auto& input = chunk[rows[lane_token(i)] * chunks].steps[step];
            const int group = step * Piece::kStepGroups + half;
            float& sum = sums[band][tile][i];
            sum = fmaf((__int_as_float(totals[i]) - kRounder) * piece.scale(group), input.scale, sum);
            if constexpr (Piece::kMins)
              sum = fmaf(piece.min(group), Piece::kStepGroups == 1 ? input.sums[0] + input.sums[1] : input.sums[half],
                         sum);
          }
        }
      }
    }
  }

  template <class Piece>
  QUERN_DEVICE void add_floats(const Piece (&pieces)[kBands][kLaneRows], const HalfInputs* chunk, int chunks,
                               int step) {
    constexpr int kTerms = Piece::kBits / 16;
    // Unrolled, the loads of both terms of all steps would be begun at once, and not fit in the registers.
    QUERN_ROLLED
    for (int term = 0; term < kTerms; ++term) {
      uint32_t codes[kBands][2][kLaneRows][2];
      QUERN_UNROLL
      for (int i = 0; i < kBands * kLaneRows; ++i) {
        const Words<4> words = pieces[i / kLaneRows][i % kLaneRows].plane(step * kTerms + term);
        QUERN_UNROLL
        for (int word = 0; word < 4; ++word) codes[i / kLaneRows][word / 2][i % kLaneRows][word % 2] = words.at[word];
      }
      QUERN_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        if (tile > 0 && tile >= tiles) break;
        const int* rows = input_rows + tile * kTileTokens;
        const Words<4> given = load_words<4>(chunk[rows[line()] * chunks].codes[step][part()]);
        QUERN_UNROLL
        for (int band = 0; band < kBands; ++band) {
          float totals[4] = {};
          multiply_halves(totals, codes[band][0], {given.at[0], given.at[1]});
          multiply_halves(totals, codes[band][1], {given.at[2], given.at[3]});
          QUERN_UNROLL
          for (int i = 0; i < 4; ++i) {
            const float input_scale = chunk[rows[lane_token(i)] * chunks].steps[step].scale;
            float& sum = sums[band][tile][i];
            sum = fmaf(totals[i] * pieces[band][i / kLaneTokens].scale(step), input_scale, sum);
          }
        }
      }
    }
  }

  template <int kId = 0>
  QUERN_DEVICE void add(const FactorArgs& factor, int first, int stride, int chunks) {
    if (factor.layout == kId) {
      const uint32_t levels[4] = {factor.levels[0], factor.levels[1], factor.levels[2], factor.levels[3]};
      add_chunks<static_cast<LayoutId>(kId)>(levels, first, stride, chunks);
    } else if constexpr (kId + 1 < kLayoutCount) {
      add<kId + 1>(factor, first, stride, chunks);
    }
  }
};

}  // namespace quern::gpu
