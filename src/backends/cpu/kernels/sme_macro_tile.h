// Sums a macro tile on an SME unit, from the same packed weights and inputs that the NEON tiles read. NEON code turns a
// slice of each into panels of L-lane vectors, where a lane is a row or a token. For one block:
//
//     weights:  | 4 steps' codes | their high plane | ... | scales | each group's mins | min scales |
//     inputs:   | 4 steps' codes |                  | ... | scales | each group's sums |
//
// Draining a tile costs far more than an outer product. So where groups have scales, each code is multiplied by its
// group's scale beforehand, and the exact product is cut into two signed bytes, the planes. A block is drained once.
#pragma once

#include "backends/cpu/kernels/float_tile.h"
#include "backends/cpu/kernels/sme_products.h"

// Panels of weights are made for this many tiles' rows at a time, which is a whole number of bands at any L.
constexpr int kPassTiles = 4;
// The most vectors that a slice takes in any format: a step for every four columns, and a third as many for scales.
constexpr int kSliceVectors = kSliceColumns / 3;
constexpr int64_t kInputPanelBytes = int64_t{kMacroTileTokens} * kSliceVectors * 4;

int64_t sme_scratch_bytes() { return kInputPanelBytes + int64_t{kPassTiles} * 2 * kSliceVectors * 4 * kPlannedLanes; }

// Writes four lanes of one vector after another.
struct PanelWriter {
  uint8_t* vector;
  int lane;

  QUERN_INLINE void skip(int vectors) { vector += vectors * 4 * kPlannedLanes; }
  template <class Vector>
  QUERN_INLINE void put(Vector four) {
    store(vector + 4 * lane, four);
    skip(1);
  }
  // In the order in which rows are drained: 0, L/4, L/2, 3L/4, 1, ...
  QUERN_INLINE void put_scales(Floats four) {
    const int shift = std::countr_zero(kPlannedLanes / 4U);
    for (int row = lane; row < lane + 4; ++row)
      store(vector + 16 * (row & ((1 << shift) - 1)) + 4 * (row >> shift), four[row - lane]);
    skip(1);
  }
  // Four words from each of four tokens become four vectors.
  QUERN_INLINE void put_transposed(const uint8_t* const (&tokens)[4], int64_t offset) {
    const uint32x4x2_t even = vzipq_u32(load<Words>(tokens[0] + offset), load<Words>(tokens[2] + offset));
    const uint32x4x2_t odd = vzipq_u32(load<Words>(tokens[1] + offset), load<Words>(tokens[3] + offset));
    QUERN_UNROLL
    for (int i = 0; i < 2; ++i) {
      put(vzip1q_u32(even.val[i], odd.val[i]));
      put(vzip2q_u32(even.val[i], odd.val[i]));
    }
  }
  template <class Number>
  QUERN_INLINE void put_as_floats(const uint8_t* const (&tokens)[4], int64_t offset) {
    Floats four{};
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) four[i] = load<Number>(tokens[i] + offset);
    put(four);
  }
};

// Calls `write(writer, tokens)` for each four tokens of a slice, whose part of the panel has `vectors` vectors.
template <class Write>
void write_inputs(const UnitMacroTile& macro_tile, int slice, int token_bytes, int vectors, const Write& write) {
  for (int first = 0; first < macro_tile.tokens; first += 4) {
    const uint8_t* tokens[4];
    for (int i = 0; i < 4; ++i)
      tokens[i] =
          macro_tile.input + slice * macro_tile.slice_stride + std::min(first + i, macro_tile.tokens - 1) * token_bytes;
    PanelWriter writer = {macro_tile.scratch, first % kPlannedLanes};
    writer.skip(first / kPlannedLanes * vectors);
    write(writer, tokens);
  }
}

template <Coding kCoding>
struct UnitBlock {
  static constexpr int kSteps = kCoding.block / 4;
  static constexpr int kPlanes = kCoding.group_scales == Coding::kWhole ? 2 : 1;
  static constexpr int kMinGroups = kCoding.mins ? kCoding.groups : 0;
  static constexpr int kInputVectors = kSteps + 1 + kMinGroups;
  static constexpr int kWeightVectors = kPlanes * kSteps + 1 + kMinGroups + (kMinGroups > 1 ? 1 : 0);
  static constexpr int kSliceBlocks = kSliceColumns / kCoding.block;
  static_assert(kSliceBlocks * kInputVectors <= kSliceVectors && kSliceBlocks * kWeightVectors <= 2 * kSliceVectors);
  using Input = InputBlock<kCoding.block>;

  static void write_input(PanelWriter& writer, const uint8_t* const (&tokens)[4], int64_t at) {
    for (int i = 0; i < kCoding.block; i += 16) writer.put_transposed(tokens, at + offsetof(Input, codes) + i);
    writer.put_as_floats<float>(tokens, at + offsetof(Input, scale));
    using Sum = std::conditional_t<kMinGroups == 1, float, int16_t>;
    for (int group = 0; group < kMinGroups; ++group)
      writer.put_as_floats<Sum>(tokens, at + offsetof(Input, extra) + group * sizeof(Sum));
  }

  static void write_weights(PanelWriter& writer, const typename PanelBlock<kCoding>::Contents& plain, int v) {
    const Scales<kCoding.groups>& scales = plain.scales[v];
    for (int first = 0; first < kSteps; first += 4) {
      const int group = first / kCoding.group_steps;
      int8x16_t codes[4];
      QUERN_UNROLL
      for (int i = 0; i < 4; ++i) {
        codes[i] = bits_as<int8x16_t>(plain.operands[group][first % kCoding.group_steps + i][v].parts[0]) -
                   vdupq_n_s8(kCoding.offset);
      }
      if constexpr (kPlanes == 1) {
        for (const int8x16_t step : codes) writer.put(step);
      } else {
        const auto scale = bits_as<int8x16_t>((bits_as<Words>(scales.group_scales[group]) & 255) * 0x01010101);
        for (const int8x16_t step : codes) writer.put(vmulq_s8(step, scale));
        // The low byte counts as signed, so the high one is rounded.
        for (const int8x16_t step : codes) {
          writer.put(vrshrn_high_n_s16(vrshrn_n_s16(vmull_s8(vget_low_s8(step), vget_low_s8(scale)), 8),
                                       vmull_high_s8(step, scale), 8));
        }
      }
    }
    writer.put_scales(scales.scale);
    if constexpr (kMinGroups == 1) writer.put(scales.min_scale);
    if constexpr (kMinGroups > 1) {
      for (int group = 0; group < kMinGroups; ++group)
        writer.put(to_floats(scales.min_pairs[group / 2] >> (group % 2 * 16) & 0xFFFF));
      writer.put_scales(scales.min_scale);
    }
  }
};

// Writes `blocks` blocks of one band, which begins at row `row` of a pass.
template <class Format>
void write_band(const uint8_t* packed, int blocks, int row, uint8_t* panel) {
  constexpr Coding kCoding = panel_coding<Format>();
  using Block = UnitBlock<kCoding>;
  for (int b = 0; b < blocks; ++b, packed += Format::kBytes * kBandRows) {
    typename PanelBlock<kCoding>::Contents plain;
    expand_blocks<Format>(packed, 1, reinterpret_cast<uint8_t*>(&plain));
    for (int v = 0; v < kBandVectors; ++v) {
      PanelWriter writer = {panel, (row + v * kLanes) % kPlannedLanes};
      writer.skip(((row + v * kLanes) / kPlannedLanes * blocks + b) * Block::kWeightVectors);
      Block::write_weights(writer, plain, v);
    }
  }
}

template <class Format, bool kSme2>
void sum_blocks_on_unit(const UnitMacroTile& macro_tile) {
  using Block = UnitBlock<panel_coding<Format>()>;
  constexpr int kInputBytes = sizeof(typename Block::Input);
  const int lanes = kPlannedLanes;
  uint8_t* const panel = macro_tile.scratch + kInputPanelBytes;
  for (int first = 0; first < macro_tile.blocks; first += Block::kSliceBlocks) {
    const int blocks = std::min(Block::kSliceBlocks, macro_tile.blocks - first);
    write_inputs(macro_tile, first / Block::kSliceBlocks, Block::kSliceBlocks * kInputBytes,
                 blocks * Block::kInputVectors, [blocks](PanelWriter& writer, const auto& tokens) {
                   for (int b = 0; b < blocks; ++b) Block::write_input(writer, tokens, b * kInputBytes);
                 });
    for (int pass = 0; pass < macro_tile.rows; pass += kPassTiles * lanes) {
      const int rows = std::min(kPassTiles * lanes, macro_tile.rows - pass);
      for (int row = 0; row < rows; row += kBandRows) {
        write_band<Format>(
            macro_tile.weights + (int64_t{pass + row} * macro_tile.blocks + first * kBandRows) * Format::kBytes, blocks,
            row, panel);
      }
      for (int row = 0; row < rows; row += lanes) {
        sme_block_product<Block::kSteps, Block::kPlanes, Block::kMinGroups, kSme2>(
            {panel + row * 4 * blocks * Block::kWeightVectors, macro_tile.scratch, macro_tile.sums + pass + row,
             rows - row, macro_tile.tokens, blocks});
      }
    }
  }
}

// For floats, the panels have a vector of inputs and four of weights for each column.
template <class Format, bool kSme2>
void sum_floats_on_unit(const UnitMacroTile& macro_tile) {
  constexpr int kSliceBlocks = kFloatSliceColumns / kFloatBlock;
  const int pass_rows = kPassTiles * kPlannedLanes;
  auto* const panel = reinterpret_cast<float*>(macro_tile.scratch + kInputPanelBytes);
  for (int first = 0; first < macro_tile.blocks; first += kSliceBlocks) {
    const int columns = std::min(kSliceBlocks, macro_tile.blocks - first) * kFloatBlock;
    write_inputs(macro_tile, first / kSliceBlocks, kFloatSliceColumns * sizeof(float), columns,
                 [columns](PanelWriter& writer, const auto& tokens) {
                   for (int column = 0; column < columns; column += 4) writer.put_transposed(tokens, 4 * column);
                 });
    for (int pass = 0; pass < macro_tile.rows; pass += pass_rows) {
      const int rows = std::min(pass_rows, macro_tile.rows - pass);
      for (int row = 0; row < rows; row += kBandRows) {
        const uint8_t* band =
            macro_tile.weights + (int64_t{pass + row} * macro_tile.blocks + first * kBandRows) * Format::kBytes;
        for (int column = 0; column < columns; ++column) {
          QUERN_UNROLL
          for (int v = 0; v < kBandVectors; ++v)
            store(panel + column * pass_rows + row + v * kLanes, Format::weights({band, v}, column));
        }
      }
      sme_float_product<kSme2>({macro_tile.scratch + kInputPanelBytes, macro_tile.scratch, macro_tile.sums + pass, rows,
                                macro_tile.tokens, columns});
    }
  }
}
