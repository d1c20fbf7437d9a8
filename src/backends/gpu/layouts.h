// How weights and inputs lie in a GPU's memory. The host packs by these rules and the kernels unpack by them.
//
// A matrix is cut into bands of 16 rows, and a band into chunks of 128 columns: four steps of 32. Four lanes share each
// row. Lane `part` has columns 4 * part to 4 * part + 3 of both halves of a step, which is what the matrix instructions
// want of it. Its codes for a whole chunk lie together, so a warp reads each plane with whole, adjacent loads:
//
//     chunk:   | plane 0: row 0 part 0 | row 0 part 1 | ... | row 15 part 3 | plane 1: ... | scales of 16 rows |
//
// Every GGUF format maps onto one of a few layouts with no rounding, so kernels know layouts and not formats.
#pragma once

#include <cstdint>

namespace quern::gpu {

inline constexpr int kBandRows = 16;
inline constexpr int kParts = 4;
inline constexpr int kSteps = 4;
inline constexpr int kStepColumns = 32;
inline constexpr int kChunkColumns = kSteps * kStepColumns;
inline constexpr int kPieces = kBandRows * kParts;

enum class Scales {
  kNone,
  kF16,      // an F16 for each `scale_columns`, then one for each min
  kBf16,     // a BF16 for each group
  kWhole,    // a float, or with mins two F16s; a signed byte for each group; then one for each min
  kNibbles,  // an F16, or with mins two; a nibble for each group; then one for each min. Without mins, n means 2n + 1
};

// Codes of up to 6 bits are handled as a word of eight nibbles for each step, with further bits in a second plane.
// With `table` a code picks one of the matrix's levels, and the nibbles are in the order of their columns. Otherwise a
// byte has a code of each half, so that one mask gets four. With `mins` such a code is unsigned, and the second plane
// has its top bits. Without, it is signed and the second plane has its bottom bits: it is unpacked into the top of a
// byte, which needs no sign extension and multiplies it by `code_factor`.
// 16 bits are an F16, and 32 are two whose sum is the weight; they have a plane for each step and each of the two.
// Codes of 8 bits or more need no unpacking. So for warps of 32, whose instructions take the words of rows r and r + 8
// in turn, they are stored in that order: twice as many planes, each with two words of both rows.
//
// With an `entry`, the nibbles of that many columns are not stored, but looked up in the matrix's codebook. Two lanes
// then share an entry of 8 columns, and so the words of the first plane. Those hold the low bytes of the eight indices
// that a lane needs in a chunk. The indices' top bits end the row's scales, in the same order. With `signs`, the second
// plane has the top bit of each code.
struct Layout {
  int bits;
  Scales scales;
  int group = kStepColumns;
  bool table = false;
  bool mins = false;
  int scale_columns = group;
  int entry = 0;
  int index_bits = 8;
  bool signs = false;

  bool floats = bits >= 16;
  bool left_aligned = bits < 8 && !table && !mins;
  int code_factor = left_aligned ? 1 << (8 - bits) : 1;
  int high_bits = entry > 0 ? (signs ? 1 : 0) : bits == 3 ? 1 : bits > 4 && bits < 8 ? bits - 4 : 0;
  int low_bits = bits - high_bits;
  int top_bits = index_bits - 8;
  int groups = kChunkColumns / group;
  int low_parts = entry == 8 ? kParts / 2 : kParts;  // of a row in the first plane

  // Of one lane's codes for one row of a chunk, or of one row's scales.
  int low_words = entry > 0 ? 2 : low_bits;
  int high_words = high_bits;
  int scale_bytes = scales == Scales::kNone      ? 0
                    : scales == Scales::kWhole   ? 4 + groups * (mins ? 2 : 1)
                    : scales == Scales::kNibbles ? (2 + groups / 2) * (mins ? 2 : 1)
                                                 : 2 * kChunkColumns / scale_columns * (mins ? 2 : 1);
  int scale_words = (scale_bytes + low_parts * top_bits + 3) / 4;
  int tops_offset = 4 * scale_words - low_parts * top_bits;  // in a row's scales

  int high_offset = 4 * kBandRows * low_parts * low_words;
  int scales_offset = high_offset + 4 * kPieces * high_words;
  int chunk_bytes = scales_offset + 4 * kBandRows * scale_words;
};

enum LayoutId {
  kSigned4,
  kTable4,
  kTable4Bf16,
  kTable4Fine,
  kMins4,
  kSigned5,
  kMins5,
  kBytes,
  kWholeMins4,
  kWholeMins5,
  kWholeFine6,
  kFineMins2,
  kWholeFine3,
  kWholeTable4,
  kTable2,
  kTable1,
  kIq3,
  kIq2Xxs,
  kIq2Xs,
  kIq2S,
  kIq1S,
  kIq1M,
  kTq1,
  kF16Weights,
  kScaledF16Weights,
  kScaledPairs,
  kLayoutCount,
};

inline constexpr Layout kLayouts[kLayoutCount] = {
    {.bits = 4, .scales = Scales::kF16},
    {.bits = 4, .scales = Scales::kF16, .table = true},
    {.bits = 4, .scales = Scales::kBf16, .table = true},
    {.bits = 4, .scales = Scales::kF16, .group = 16, .table = true},
    {.bits = 4, .scales = Scales::kF16, .mins = true},
    {.bits = 5, .scales = Scales::kF16},
    {.bits = 5, .scales = Scales::kF16, .mins = true},
    {.bits = 8, .scales = Scales::kF16},
    {.bits = 4, .scales = Scales::kWhole, .mins = true},
    {.bits = 5, .scales = Scales::kWhole, .mins = true},
    {.bits = 6, .scales = Scales::kWhole, .group = 16},
    {.bits = 2, .scales = Scales::kNibbles, .group = 16, .table = true, .mins = true},
    {.bits = 3, .scales = Scales::kWhole, .group = 16, .table = true},
    {.bits = 4, .scales = Scales::kWhole, .table = true},
    {.bits = 2, .scales = Scales::kF16, .table = true, .scale_columns = 64},
    {.bits = 1, .scales = Scales::kF16, .table = true, .scale_columns = 128},
    {.bits = 4, .scales = Scales::kNibbles, .table = true, .entry = 4, .index_bits = 9, .signs = true},
    {.bits = 3, .scales = Scales::kNibbles, .table = true, .entry = 8, .index_bits = 8, .signs = true},
    {.bits = 3, .scales = Scales::kNibbles, .group = 16, .table = true, .entry = 8, .index_bits = 9, .signs = true},
    {.bits = 3, .scales = Scales::kNibbles, .group = 16, .table = true, .entry = 8, .index_bits = 10, .signs = true},
    {.bits = 3, .scales = Scales::kNibbles, .table = true, .entry = 8, .index_bits = 12},
    {.bits = 3, .scales = Scales::kNibbles, .group = 16, .table = true, .entry = 8, .index_bits = 12},
    {.bits = 2, .scales = Scales::kF16, .table = true, .scale_columns = 128, .entry = 8, .index_bits = 13},
    {.bits = 16, .scales = Scales::kNone},
    {.bits = 16, .scales = Scales::kBf16},
    {.bits = 32, .scales = Scales::kBf16},
};

// What a matrix's codes stand for.
struct CodeTables {
  uint32_t levels[4];        // 16 signed bytes
  const uint16_t* codebook;  // [entry][four columns], with a nibble for each
};

// A chunk of one token's inputs, with a scale for each step. For block formats they are rounded to signed bytes.
// Both sizes are odd multiples of 16 bytes, so neighbouring tokens fall in different banks of shared memory.
struct alignas(16) ByteInputs {
  uint32_t codes[kParts][kSteps][2];
  float scales[kSteps];
  float sums[kSteps];             // of a step's codes, times its scale
  float first_half_sums[kSteps];  // likewise
};

// For float weights they are rounded to F16. The scale keeps them in its range.
struct alignas(16) HalfInputs {
  uint32_t codes[kSteps / 2][kParts][2][2][2];  // [pair of steps][part][step of the pair][half][pair of columns]
  float scales[kSteps];
};

}  // namespace quern::gpu
