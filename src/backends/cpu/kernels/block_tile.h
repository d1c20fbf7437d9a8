// The GEMM microkernel for quantized weights: one band times a few tokens. A lane is a weight row:
//
//     codes:   | row 0: k k+1 k+2 k+3 | row 1: k k+1 k+2 k+3 | ...     one load from the band
//     inputs:  |        k k+1 k+2 k+3 |        k k+1 k+2 k+3 | ...     four bytes of a token, broadcast
//
// So nothing is shuffled or summed across lanes, and each output is summed in the order of its blocks.
#pragma once

#include "backends/cpu/kernels/codebook_formats.h"

QUERN_INLINE const uint8_t* fetch_lines(const uint8_t* from, int lines) {
  QUERN_ROLLED
  for (int line = 0; line < lines; ++line, from += 64) __builtin_prefetch(from);
  return from;
}

// A source of one block's operands and scales: the packed weights themselves.
template <class Format>
struct PackedBlock {
  static constexpr Coding kCoding = Format::kCoding;
  static constexpr int kBytes = Format::kBytes * kBandRows;
  static constexpr int kTogether = Format::kTogether;
  static constexpr int kVectors = kBandVectors;
  static constexpr bool kPacked = true;
  static constexpr bool kPairedSteps = requires { requires Format::kPairedSteps; };

  const uint8_t* block;
  Scales<kCoding.groups> unpacked[kBandVectors];

  QUERN_INLINE void open(const uint8_t* bytes) {
    block = bytes;
    QUERN_UNROLL
    for (int v = 0; v < kBandVectors; ++v) Format::scales({block, v}, unpacked[v]);
  }
  // Groups share bytes. Hiding the pointer from the optimizer stops it from keeping them in scarce registers.
  QUERN_INLINE void next_group() { asm volatile("" : "+r"(block)); }
  QUERN_INLINE const Scales<kCoding.groups>& scales(int v) const { return unpacked[v]; }
  QUERN_INLINE Operand<kCoding.wide> operand(int group, int step, int v) const {
    return Operand<kCoding.wide>::times_256_if_wide(Format::codes({block, v}, group, step));
  }
};

// The other source: a panel, where the unpacking has been done for many tokens at once.
template <Coding kPanelCoding>
struct PanelBlock {
  static constexpr Coding kCoding = kPanelCoding;
  struct Contents {
    Scales<kCoding.groups> scales[kBandVectors];
    Operand<kCoding.wide> operands[kCoding.groups][kCoding.group_steps][kBandVectors];
  };
  static constexpr int kBytes = sizeof(Contents);
  static constexpr int kTogether = 1;
  static constexpr int kVectors = kBandVectors;
  static constexpr bool kPacked = false;
  static constexpr bool kPairedSteps = false;

  const Contents* block;

  QUERN_INLINE void open(const uint8_t* bytes) { block = reinterpret_cast<const Contents*>(bytes); }
  QUERN_INLINE void next_group() {}
  QUERN_INLINE const Scales<kCoding.groups>& scales(int v) const { return block->scales[v]; }
  QUERN_INLINE Operand<kCoding.wide> operand(int group, int step, int v) const {
    return block->operands[group][step][v];
  }
};

template <class Format>
constexpr bool kPanelOnly = requires { Format::part; };

template <class Format>
constexpr Coding panel_coding() {
  if constexpr (requires { Format::kPanelCoding; }) return Format::kPanelCoding;
  return Format::kCoding;
}

template <class Format>
QUERN_INLINE void expand_codes(Fields fields, typename PanelBlock<panel_coding<Format>()>::Contents& out) {
  constexpr Coding kCoding = Format::kCoding;
  constexpr int kSteps = kCoding.group_steps;
  if constexpr (kPanelOnly<Format>) {
    const PartReader<Format> parts(fields);
    QUERN_ROLLED
    for (int part = 0; part < kCoding.block / 32; ++part) {
      EightSteps codes;
      parts.read(part, codes);
      QUERN_UNROLL
      for (int i = 0; i < 8; ++i)
        out.operands[part * (8 / kSteps) + i / kSteps][i % kSteps][fields.vector] = Operand<kCoding.wide>::of(codes[i]);
    }
  } else {
    for (int first = 0; first < kCoding.groups; first += Format::kTogether) {
      QUERN_UNROLL
      for (int i = 0; i < Format::kTogether; ++i) {
        QUERN_UNROLL
        for (int step = 0; step < kSteps; ++step) {
          auto codes = Operand<kCoding.wide>::of(Format::codes(fields, first + i, step));
          if constexpr (panel_coding<Format>().group_scales != kCoding.group_scales) {
            codes.scale(out.scales[fields.vector].group_scales[first + i]);
          }
          out.operands[first + i][step][fields.vector] = codes;
        }
      }
    }
  }
}

template <class Format>
void expand_blocks(const uint8_t* packed, int blocks, uint8_t* panel) {
  auto* out = reinterpret_cast<typename PanelBlock<panel_coding<Format>()>::Contents*>(panel);
  for (int b = 0; b < blocks; ++b, ++out, packed += Format::kBytes * kBandRows) {
    QUERN_ROLLED
    for (int v = 0; v < kBandVectors; ++v) {
      Format::scales({packed, v}, out->scales[v]);
      expand_codes<Format>({packed, v}, *out);
    }
  }
}

// Blocks of one group change the float sums so often that they are worth half the registers, where there are 32.
constexpr bool sums_stay_in_registers(Coding coding) { return kRegisters == 32 && coding.groups == 1 && !coding.wide; }

// A tile's float sums, in registers until `finish`, or in memory throughout.
template <int kTokens, bool kInRegisters>
struct TileSums {
  float* memory;
  Floats held[kTokens][kBandVectors];

  QUERN_INLINE explicit TileSums(float* sums) : memory(sums) {
    if constexpr (!kInRegisters) return;
    QUERN_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      QUERN_UNROLL
      for (int v = 0; v < kBandVectors; ++v) held[t][v] = load(at(t, v));
    }
  }
  QUERN_INLINE float* at(int t, int v) const { return memory + t * kSumStride + v * kLanes; }
  QUERN_INLINE Floats get(int t, int v) const { return kInRegisters ? held[t][v] : load(at(t, v)); }
  QUERN_INLINE void set(int t, const Floats (&sums)[kBandVectors]) {
    QUERN_UNROLL
    for (int v = 0; v < kBandVectors; ++v) {
      if constexpr (kInRegisters) held[t][v] = sums[v];
      if constexpr (!kInRegisters) store(at(t, v), sums[v]);
    }
  }
  QUERN_INLINE void finish() const {
    if constexpr (!kInRegisters) return;
    QUERN_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      QUERN_UNROLL
      for (int v = 0; v < kBandVectors; ++v) store(at(t, v), held[t][v]);
    }
  }
};

template <class Source, int kTokens>
struct BlockTile {
  static constexpr Coding kCoding = Source::kCoding;
  static constexpr int kVectors = Source::kVectors;
  static constexpr int kSliceBlocks = kSliceColumns / kCoding.block;
  using Input = InputBlock<kCoding.block, kCoding.wide>;
  using Codes = Operand<kCoding.wide>;
  using Totals = Ints[kTokens][kVectors];
  // With nothing to do between groups, a block is one run.
  static constexpr bool kOneRun = (kFourByteDot || kCoding.wide) && kCoding.groups > 1 && kCoding.offset == 0 &&
                                  kCoding.group_scales == Coding::kNone;
  // A dot product must wait for the one before in its sum. So one token's odd steps get a second sum.
  static constexpr bool kTwoChains = kTokens == 1 && kFourByteDot && kCoding.run_steps == 8;

  // Adds steps [first, first + run_steps) of a group, times the group's scale.
  QUERN_INLINE static void add_run(const Source& weights, const Input* input, int group, int first, Totals& totals) {
    const int run_number = group * (kCoding.group_steps / kCoding.run_steps) + first / kCoding.run_steps;
    Totals runs;
    Totals odd_runs = {};
    QUERN_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      Ints start = Ints{} + (kCoding.groups == 1 ? kBiasedZero : 0);
      if constexpr (kCoding.offset != 0) start = splat_word(input[t * kSliceBlocks].extra + run_number);
      QUERN_UNROLL
      for (int v = 0; v < kVectors; ++v) runs[t][v] = kOneRun ? totals[t][v] : start;
    }
    QUERN_UNROLL
    for (int i = 0; i < kCoding.run_steps; ++i) {
      const int step = Source::kPairedSteps && kCoding.run_steps == 8 ? i / 2 + i % 2 * 4 : first + i;
      Codes codes[kVectors];
      QUERN_UNROLL
      for (int v = 0; v < kVectors; ++v) codes[v] = weights.operand(group, step, v);
      QUERN_UNROLL
      for (int part = 0; part < Codes::kCount; ++part) {
        QUERN_UNROLL
        for (int t = 0; t < kTokens; ++t) {
          const Ints inputs =
              splat_element(input[t * kSliceBlocks].codes + group * kCoding.group, step * Codes::kCount + part);
          QUERN_UNROLL
          for (int v = 0; v < kVectors; ++v)
            codes[v].add_products(kTwoChains && i % 2 == 1 ? odd_runs[t][v] : runs[t][v], part, inputs);
        }
      }
    }
    QUERN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Ints factor = multiplier(Ints{} + 1);
      if constexpr (kCoding.group_scales == Coding::kWhole) factor = weights.scales(v).group_scales[group];
      QUERN_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        if constexpr (kTwoChains) runs[t][v] += odd_runs[t][v];
        if constexpr (Source::kPacked && kCoding.wide) runs[t][v] >>= 8;
        const Ints run = Codes::scaled_run(runs[t][v], factor);
        if constexpr (kOneRun) {
          totals[t][v] = run;
        } else if constexpr (kWordDot && kCoding.short_runs) {
          add_short_products(totals[t][v], runs[t][v], factor);
        } else if constexpr (kCoding.group_scales == Coding::kFloats) {
          totals[t][v] = add_group_sum<kCoding>(totals[t][v], run, weights.scales(v).group_scales[group]);
        } else {
          totals[t][v] += run;
        }
        settle(totals[t][v]);
      }
    }
  }

  QUERN_INLINE static void add_group(const Source& weights, const Input* input, int group, Totals& totals) {
    QUERN_UNROLL
    for (int step = 0; step < kCoding.group_steps; step += kCoding.run_steps)
      add_run(weights, input, group, step, totals);
  }

  // The float operations, which are part of each format's definition.
  QUERN_INLINE static Floats add_scaled(const Scales<kCoding.groups>& scales, const Input& input, Ints total,
                                        Floats sums) {
    sums = fma(scaled_total<kCoding>(total, scales.scale), splat(input.scale), sums);
    if constexpr (!kCoding.mins) {
      return sums;
    } else if constexpr (kCoding.groups == 1) {
      return fma(scales.min_scale, splat(load<float>(input.extra)), sums);
    } else {
      Ints mins{};
      QUERN_UNROLL
      for (int pair = 0; pair < kCoding.groups / 2; ++pair)
        add_short_products(mins, scales.min_pairs[pair], splat_word(input.extra + pair));
      return fma(to_floats(mins) * scales.min_scale, splat(input.scale), sums);
    }
  }

  static void multiply(const Tile& tile) {
    const auto* input = reinterpret_cast<const Input*>(tile.input);
    const uint8_t* block = tile.weights;
    const uint8_t* ahead = tile.ahead;
    constexpr int kRounds = kCoding.groups / Source::kTogether;
    const int lines = (tile.ahead_lines + kCoding.groups - 1) / kCoding.groups;
    TileSums<kTokens, sums_stay_in_registers(kCoding)> sums(tile.sums);
    QUERN_ROLLED
    for (const Input* end = input + tile.blocks; input < end; ++input, block += Source::kBytes) {
      Source weights;
      weights.open(block);
      Totals totals = {};
      QUERN_ROLLED
      for (int round = 0; round < kRounds; ++round) {
        QUERN_UNROLL
        for (int i = 0; i < Source::kTogether; ++i) {
          ahead = fetch_lines(ahead, lines);
          weights.next_group();
          add_group(weights, input, round * Source::kTogether + i, totals);
        }
      }
      // Copies, since the compiler must assume that a store to the sums changes the originals.
      const Scales<kCoding.groups> scales[kBandVectors] = {weights.scales(0), weights.scales(1)};
      QUERN_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        Floats updated[kBandVectors];
        QUERN_UNROLL
        for (int v = 0; v < kBandVectors; ++v)
          updated[v] = add_scaled(scales[v], input[t * kSliceBlocks], totals[t][v], sums.get(t, v));
        sums.set(t, updated);
      }
    }
    sums.finish();
  }
};
