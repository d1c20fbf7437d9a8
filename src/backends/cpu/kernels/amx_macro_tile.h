// Sums a macro tile with AMX, from the same packed weights and inputs that the VNNI tiles read. One instruction
// multiplies 16 tokens by 16 rows over up to 64 columns. Its operand of weights is laid out as a panel's steps are.
//
// Getting sums out of a tile register costs more than forming them. So where groups have scales, each code is
// multiplied by its group's scale beforehand, and the exact product is cut into two bytes, the planes. A block is
// drained once.
#pragma once

#include "backends/cpu/kernels/block_tile.h"
#include "backends/cpu/kernels/format_list.h"

constexpr int kAmxTokens = 16;
constexpr int kSliceSteps = kSliceColumns / 4;

// The tile registers. Sums and weights have one for each vector of a band.
constexpr int kEvenSums = 0;
constexpr int kOddSums = 2;
constexpr int kInputTile = 4;
constexpr int kWeightTiles = 6;

template <class Format>
class AmxMacroTile {
  static constexpr Coding kCoding = panel_coding<Format>();
  static constexpr int kPlanes = kCoding.group_scales == Coding::kWhole ? 2 : 1;
  static constexpr int kDepth = std::min(kCoding.block, 64);  // columns in one instruction
  static constexpr int kSliceBlocks = kSliceColumns / kCoding.block;
  // A chunk's blocks are drained together, while the next chunk is multiplied.
  static constexpr int kChunkBlocks = std::max(128 / kCoding.block, 1);
  using Panel = PanelBlock<kCoding>;
  using Input = InputBlock<kCoding.block>;
  using Totals = Ints[kChunkBlocks][kPlanes][kBandVectors][kAmxTokens];

 public:
  struct Scratch {
    typename Panel::Contents panel[kSliceBlocks];
    Words planes[kPlanes][kBandVectors][kSliceSteps];  // the last is signed; one before it is the unsigned low byte
    Totals totals[2];
    // Aligned copies of the input codes, which always fill a tile.
    int8_t inputs[kMacroTileTokens / kAmxTokens][kSliceColumns / kDepth][kAmxTokens][kDepth];
  };

  static void sum(const UnitMacroTile& macro_tile) {
    Scratch& scratch = *reinterpret_cast<Scratch*>(macro_tile.scratch);
    configure_tiles({16, 16, 16, 16, 16, 0, kDepth / 4, kDepth / 4}, {64, 64, 64, 64, kDepth, 0, 64, 64});
    for (int first = 0; first < macro_tile.blocks; first += kSliceBlocks) {
      const int blocks = std::min(kSliceBlocks, macro_tile.blocks - first);
      const auto* input =
          reinterpret_cast<const Input*>(macro_tile.input + first / kSliceBlocks * macro_tile.slice_stride);
      copy_inputs(input, macro_tile.tokens, blocks, scratch);
      for (int row = 0; row < macro_tile.rows; row += kBandRows) {
        const uint8_t* packed =
            macro_tile.weights + (int64_t{row} * macro_tile.blocks + first * kBandRows) * Format::kBytes;
        expand_blocks<Format>(packed, blocks, reinterpret_cast<uint8_t*>(scratch.panel));
        make_planes(blocks, scratch);
        const uint8_t* next = row + kBandRows < macro_tile.rows
                                  ? packed + int64_t{kBandRows} * macro_tile.blocks * Format::kBytes
                                  : macro_tile.weights + (first + blocks) * kBandRows * Format::kBytes;
        sweep(input, macro_tile.tokens, blocks, macro_tile.sums + row, next, scratch);
      }
    }
    release_tiles();
  }

 private:
  struct Chunk {
    int first_token;
    int first_block;
    int blocks;
  };

  static void copy_inputs(const Input* input, int tokens, int blocks, Scratch& scratch) {
    for (int token = 0; token < tokens; ++token, input += kSliceBlocks) {
      for (int column = 0; column < blocks * kCoding.block; column += kDepth) {
        std::memcpy(scratch.inputs[token / kAmxTokens][column / kDepth][token % kAmxTokens],
                    input[column / kCoding.block].codes + column % kCoding.block, kDepth);
      }
    }
  }

  static void make_planes(int blocks, Scratch& scratch) {
    using Bytes = uint8_t __attribute__((vector_size(kLanes * 4)));
    for (int group = 0; group < blocks * kCoding.groups; ++group) {
      const typename Panel::Contents& block = scratch.panel[group / kCoding.groups];
      QUERN_UNROLL
      for (int i = 0; i < kCoding.group_steps * kBandVectors; ++i) {
        const int v = i % kBandVectors;
        const int step = group * kCoding.group_steps + i / kBandVectors;
        const Words codes = block.operands[group % kCoding.groups][i / kBandVectors][v].parts[0];
        if constexpr (kPlanes == 1) {
          scratch.planes[0][v][step] = bits_as<Words>(bits_as<Bytes>(codes) - uint8_t{kCoding.offset});
        } else {
          const auto word = bits_as<Words>(block.scales[v].group_scales[group % kCoding.groups]);
          const auto scale = bits_as<Shorts>((word & 0xFFFF) | word << 16);
          const Shorts even = ((bits_as<Shorts>(codes) & 255) - uint16_t{kCoding.offset}) * scale;
          const Shorts odd = ((bits_as<Shorts>(codes) >> 8) - uint16_t{kCoding.offset}) * scale;
          scratch.planes[0][v][step] = bits_as<Words>((even & 255) | odd << 8);
          scratch.planes[1][v][step] = bits_as<Words>(even >> 8 | (odd & uint16_t{0xFF00}));
        }
      }
    }
  }

  template <int kSums, bool kUnsigned>
  QUERN_INLINE static void add_plane(const Words (&plane)[kBandVectors][kSliceSteps], int step) {
    load_tile<kWeightTiles>(&plane[0][step], sizeof(Words));
    multiply_tiles<kSums, kInputTile, kWeightTiles, kUnsigned>();
    load_tile<kWeightTiles + 1>(&plane[1][step], sizeof(Words));
    multiply_tiles<kSums + 1, kInputTile, kWeightTiles + 1, kUnsigned>();
  }

  template <int kSums>
  QUERN_INLINE static void move_sums(Ints (&to)[kBandVectors][kAmxTokens]) {
    store_tile<kSums>(to[0], sizeof(Ints));
    store_tile<kSums + 1>(to[1], sizeof(Ints));
    zero_tile<kSums>();
    zero_tile<kSums + 1>();
  }

  // Two planes take all four tiles of sums. Blocks of one plane alternate, so that one need not wait for the last.
  template <int kSums>
  QUERN_INLINE static void multiply_block(const Chunk& chunk, int index, const Scratch& scratch, Totals& totals) {
    const int first = (chunk.first_block + index) * kCoding.block;
    for (int column = first; column < first + kCoding.block; column += kDepth) {
      load_tile<kInputTile>(scratch.inputs[chunk.first_token / kAmxTokens][column / kDepth], kDepth);
      add_plane<kSums, kPlanes == 2>(scratch.planes[0], column / 4);
      if constexpr (kPlanes == 2) add_plane<kOddSums, false>(scratch.planes[1], column / 4);
    }
    move_sums<kSums>(totals[index][0]);
    if constexpr (kPlanes == 2) move_sums<kOddSums>(totals[index][1]);
  }

  QUERN_INLINE static void drain(const Chunk& chunk, const Input* input, int tokens, const Scratch& scratch,
                                 const Totals& totals, float* sums) {
    for (int token = chunk.first_token; token < std::min(tokens, chunk.first_token + kAmxTokens); ++token) {
      const int t = token - chunk.first_token;
      QUERN_UNROLL
      for (int v = 0; v < kBandVectors; ++v) {
        float* const at = sums + token * kSumStride + v * kLanes;
        Floats sum = load(at);
        QUERN_UNROLL
        for (int i = 0; i < kChunkBlocks; ++i) {
          if (i >= chunk.blocks) continue;
          const int block = chunk.first_block + i;
          Ints total = totals[i][0][v][t] + (kCoding.groups == 1 ? kBiasedZero : 0);
          if constexpr (kPlanes == 2) total += totals[i][1][v][t] << 8;
          sum = BlockTile<Panel, 1>::add_scaled(scratch.panel[block].scales[v], input[token * kSliceBlocks + block],
                                                total, sum);
        }
        store(at, sum);
      }
    }
  }

  // All the tokens times one slice of one band. Meanwhile the slice at `ahead` is prefetched.
  static void sweep(const Input* input, int tokens, int blocks, float* sums, const uint8_t* ahead, Scratch& scratch) {
    const int chunks = ceil_div(tokens, kAmxTokens) * ceil_div(blocks, kChunkBlocks);
    const int lines = ceil_div(blocks * Format::kBytes * kBandRows, 64 * chunks);
    Chunk last = {tokens, 0, 0};
    int turn = 0;
    for (int token = 0; token < tokens; token += kAmxTokens) {
      for (int block = 0; block < blocks; block += kChunkBlocks, turn ^= 1) {
        ahead = fetch_lines(ahead, lines);
        const Chunk chunk = {token, block, std::min(kChunkBlocks, blocks - block)};
        for (int i = 0; i < chunk.blocks; ++i) {
          if (kPlanes == 2 || i % 2 == 0) {
            multiply_block<kEvenSums>(chunk, i, scratch, scratch.totals[turn]);
          } else {
            multiply_block<kOddSums>(chunk, i, scratch, scratch.totals[turn]);
          }
        }
        drain(std::exchange(last, chunk), input, tokens, scratch, scratch.totals[turn ^ 1], sums);
      }
    }
    drain(last, input, tokens, scratch, scratch.totals[turn ^ 1], sums);
  }
};

// For every block format whose group scales are whole numbers.
constexpr auto kAmxKernels = [] {
  struct {
    std::array<void (*)(const UnitMacroTile&), kTypeNumbers> of_type{};
    int64_t scratch_bytes = 0;
  } all;
  for_each_format([&all]<class Format>(WeightType type, Format /*format*/) {
    if constexpr (!kIsFloat<Format>) {
      if constexpr (Format::kCoding.group_scales != Coding::kFloats) {
        all.of_type[static_cast<size_t>(type)] = AmxMacroTile<Format>::sum;
        all.scratch_bytes = std::max<int64_t>(all.scratch_bytes, sizeof(typename AmxMacroTile<Format>::Scratch));
      }
    }
  });
  return all;
}();

Kernels with_amx(Kernels kernels, bool (*is_usable)()) {
  for (int type = 0; type < kTypeNumbers; ++type) kernels.matrix[type].on_unit = kAmxKernels.of_type[type];
  kernels.unit = {.is_usable = is_usable, .scratch_bytes = kAmxKernels.scratch_bytes, .shared = false, .min_tokens = 4};
  return kernels;
}
