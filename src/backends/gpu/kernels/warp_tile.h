// One warp's product of some bands and some tiles of tokens, on the matrix instructions.
//
// An instruction gives a group's sum for each row and token. That is scaled and added as a float, group after group,
// by the same operations at every number of tokens.
#pragma once

#include "backends/gpu/kernels/unpack.h"

namespace quern::gpu {

// One lane's share of a chunk of some bands.
template <class Piece, int kBands>
struct ChunkWeights {
  Piece at[kBands][kLaneRows];

  QUERN_DEVICE void load(const typename Piece::Place& place, int64_t next_band) {
    QUERN_UNROLL
    for (int band = 0; band < kBands; ++band) Piece::load(at[band], place + band * next_band);
  }
};

// Where a lane reads in a chunk of all the tokens' inputs: the codes that it brings, and the first token of its sums.
// Tokens that are absent may hold anything, since each token's sums depend only on its own inputs.
template <class Piece>
struct InputPlace {
  using Chunk = typename Piece::ChunkInputs;
  const uint8_t* codes;
  const uint8_t* summed;

  QUERN_DEVICE static InputPlace in(const uint8_t* chunks) {
    constexpr int kBytes = sizeof(Chunk);
    return {chunks + line() * kBytes + 32 * part(), chunks + lane_token(0) * kBytes};
  }
  QUERN_DEVICE InputPlace operator+(int bytes) const { return {codes + bytes, summed + bytes}; }
  QUERN_DEVICE const Chunk& token(int index) const { return reinterpret_cast<const Chunk*>(summed)[index]; }
};

template <int kBands, int kTiles>
class WarpTile {
 public:
  static constexpr bool kSkipsHalf = kTiles >= 4;

  // Steps `step` and `step` + 1. The later half of the tiles is skipped unless `full`.
  template <class Piece>
  QUERN_DEVICE void add(const ChunkWeights<Piece, kBands>& weights, int step, const CodeTables& tables,
                        const InputPlace<Piece>& inputs, bool full = true) {
    StepPair<Piece> pairs[kBands];
    QUERN_UNROLL
    for (int band = 0; band < kBands; ++band) pairs[band].unpack(weights.at[band], step, tables);
    QUERN_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      if (kSkipsHalf && tile == kTiles / 2 && !full) break;
      // Or the compiler begins the loads of all the tiles at once, and runs out of registers.
      if (kBands > 1 && tile % 2 == 0) limit_reordering();
      const InputPlace<Piece> own = inputs + tile * kTileTokens * sizeof(typename Piece::ChunkInputs);
      if constexpr (Piece::kFloats) {
        add_halves(pairs, own, step, tile);
      } else {
        add_bytes(pairs, own, step, tile);
      }
    }
  }

  // Adds the sums to `out`, or puts them there, as [token][row]; and starts again from zero.
  QUERN_DEVICE void flush(float* out, int stride, bool full, bool adds) {
    out += lane_token(0) * stride + lane_row(0);
    QUERN_UNROLL
    for (int n = 0; n < kTiles * kBands * 4; ++n) {
      const int tile = n / (kBands * 4);
      const int band = n / 4 % kBands;
      if (kSkipsHalf && n == kTiles * kBands * 2 && !full) break;
      float& place =
          out[(tile * kTileTokens + n % kLaneTokens) * stride + band * kBandRows + 8 * (n % 4 / kLaneTokens)];
      float& sum = sums_[band][tile][n % 4];
      place = adds ? place + sum : sum;
      sum = 0;
    }
  }

 private:
  // Two steps of one band, ready for the instructions.
  template <class Piece>
  struct StepPair {
    static constexpr int kTerms = Piece::kFloats ? Piece::kBits / 16 : 1;
    static constexpr int kGroups = 2 * Piece::kStepGroups;

    uint32_t bytes[2][kLaneRows][2];
    uint32_t halves[2][kTerms][2][kLaneRows][2];
    float scales[kGroups][kLaneRows];
    float offsets[kGroups][kLaneRows];
    float mins[kGroups][kLaneRows];

    QUERN_DEVICE void unpack(const Piece (&rows)[kLaneRows], int first_step, const CodeTables& tables) {
      QUERN_UNROLL
      for (int r = 0; r < kLaneRows; ++r) {
        QUERN_UNROLL
        for (int i = 0; i < 4; ++i) {
          if constexpr (Piece::kFloats) {
            QUERN_UNROLL
            for (int j = 0; j < 2 * kTerms; ++j)
              halves[i / 2][j / 2][i % 2][r][j % 2] = rows[r].halves(first_step + i / 2, j / 2, i % 2, j % 2);
          } else {
            bytes[i / 2][r][i % 2] = rows[r].bytes(first_step + i / 2, i % 2, tables);
          }
        }
        QUERN_UNROLL
        for (int group = 0; group < kGroups; ++group) {
          scales[group][r] = rows[r].scale(first_step * Piece::kStepGroups + group);
          offsets[group][r] = -kRounder * scales[group][r];
          mins[group][r] = rows[r].min(first_step * Piece::kStepGroups + group);
        }
      }
    }
  };

  QUERN_DEVICE static float float_at(const Words<2>& words, int index) { return __uint_as_float(words.at[index]); }

  // Begun at kRounder's bits, an integer total ends as the float kRounder + total, which spares the slow conversion.
  // Scales have so few bits that their offsets are exact, so one multiply-add gives total * scale.
  template <class Piece>
  QUERN_DEVICE void add_bytes(const StepPair<Piece> (&pairs)[kBands], const InputPlace<Piece>& inputs, int step,
                              int tile) {
    constexpr int kStepGroups = Piece::kStepGroups;
    const Words<4> given = load_words<4>(inputs.codes, step / 2);
    Words<2> scales[kLaneTokens];
    Words<2> sums[kLaneTokens];
    Words<2> first_sums[kLaneTokens];
    QUERN_UNROLL
    for (int i = 0; i < kLaneTokens; ++i) {
      const ByteInputs& chunk = inputs.token(i);
      scales[i] = load_words<2>(chunk.scales + step);
      if constexpr (Piece::kMins) sums[i] = load_words<2>(chunk.sums + step);
      if constexpr (Piece::kMins && kStepGroups == 2) first_sums[i] = load_words<2>(chunk.first_half_sums + step);
    }
    QUERN_UNROLL
    for (int n = 0; n < 2 * kStepGroups * kBands; ++n) {
      const int group = n / kBands;
      const int s = group / kStepGroups;
      const StepPair<Piece>& pair = pairs[n % kBands];
      int totals[4];
      if constexpr (kStepGroups == 1) {
        multiply_bytes(totals, pair.bytes[s], {given.at[2 * s], given.at[2 * s + 1]}, kRounderBits);
      } else {
        uint32_t of_half[kLaneRows];
        QUERN_UNROLL
        for (int r = 0; r < kLaneRows; ++r) of_half[r] = pair.bytes[s][r][group % 2];
        multiply_half_step(totals, of_half, given.at[group], kRounderBits);
      }
      QUERN_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int r = i / kLaneTokens;
        const int t = i % kLaneTokens;
        float& sum = sums_[n % kBands][tile][i];
        sum = fmaf(fmaf(__int_as_float(totals[i]), pair.scales[group][r], pair.offsets[group][r]),
                   float_at(scales[t], s), sum);
        if constexpr (Piece::kMins) {
          float input_sum = float_at(sums[t], s);
          if constexpr (kStepGroups == 2)
            input_sum = group % 2 == 0 ? float_at(first_sums[t], s) : input_sum - float_at(first_sums[t], s);
          sum = fmaf(pair.mins[group][r], input_sum, sum);
        }
      }
    }
  }

  template <class Piece>
  QUERN_DEVICE void add_halves(const StepPair<Piece> (&pairs)[kBands], const InputPlace<Piece>& inputs, int step,
                               int tile) {
    Words<2> scales[kLaneTokens];
    QUERN_UNROLL
    for (int i = 0; i < kLaneTokens; ++i) scales[i] = load_words<2>(inputs.token(i).scales + step);
    QUERN_UNROLL
    for (int s = 0; s < 2; ++s) {
      const Words<4> given = load_words<4>(inputs.codes, step * kParts + s);
      QUERN_UNROLL
      for (int band = 0; band < kBands; ++band) {
        float totals[4] = {};
        QUERN_UNROLL
        for (int i = 0; i < 2 * StepPair<Piece>::kTerms; ++i)
          multiply_halves(totals, pairs[band].halves[s][i / 2][i % 2], {given.at[i % 2 * 2], given.at[i % 2 * 2 + 1]});
        QUERN_UNROLL
        for (int i = 0; i < 4; ++i) {
          float& sum = sums_[band][tile][i];
          sum = fmaf(totals[i] * pairs[band].scales[s][i / kLaneTokens], float_at(scales[i % kLaneTokens], s), sum);
        }
      }
    }
  }

  float sums_[kBands][kTiles][4] = {};
};

}  // namespace quern::gpu
