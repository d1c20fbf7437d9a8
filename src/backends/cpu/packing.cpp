#include "backends/cpu/packing.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/bits.h"
#include "base/error.h"

namespace quern::cpu {
namespace {

// Swaps two bits of each bit's index within a word.
struct Exchange {
  int distance;
  uint32_t mask;
};

// Where a word holds one or two bits for each of consecutive weights, those of step s are moved to the same place in
// each of its four bytes, so that one shift gets them: bit 4s + b goes to 8b + s, or bit pair 4s + b to pair 4b + s.
constexpr Exchange kSpreadBits[] = {{3, 0x0A0A0A0A}, {6, 0x00CC00CC}, {12, 0x0000F0F0}, {8, 0x0000FF00}};
constexpr Exchange kSpreadPairs[] = {{6, 0x00CC00CC}, {12, 0x0000F0F0}};

// The same exchanges in the opposite order undo it.
void spread(uint8_t* at, std::span<const Exchange> exchanges, bool undo) {
  auto word = read_as<uint32_t>(at);
  for (size_t i = 0; i < exchanges.size(); ++i) {
    const auto [distance, mask] = exchanges[undo ? exchanges.size() - 1 - i : i];
    const uint32_t differing = (word ^ word >> distance) & mask;
    word ^= differing | differing << distance;
  }
  write_as(at, word);
}

// A block's fields, in order.
struct Layout {
  int weights;
  int leading_bytes;
  int leading_halves;
  int words;
  int trailing_halves;
  int spread_words = 0;  // of the first ones
  std::span<const Exchange> exchanges = kSpreadBits;

  int words_offset() const { return leading_bytes + 2 * leading_halves; }
  int trailing_offset() const { return words_offset() + 4 * words; }
  int bytes() const { return trailing_offset() + 2 * trailing_halves; }
};

Layout layout_of(WeightType type) {
  switch (type) {
    case WeightType::kF32: return {16, 0, 0, 16, 0};
    case WeightType::kF16: return {16, 0, 16, 0, 0};
    case WeightType::kBF16: return {16, 0, 0, 8, 0};
    case WeightType::kQ4_0:
    case WeightType::kIQ4_NL: return {32, 0, 1, 4, 0};
    case WeightType::kQ4_1: return {32, 0, 2, 4, 0};
    case WeightType::kQ5_0: return {32, 0, 1, 5, 0, 1};
    case WeightType::kQ5_1: return {32, 0, 2, 5, 0, 1};
    case WeightType::kQ8_0: return {32, 0, 1, 8, 0};
    case WeightType::kMXFP4: return {32, 1, 0, 4, 0};
    case WeightType::kQ4_K: return {256, 0, 2, 35, 0};
    case WeightType::kQ5_K: return {256, 0, 2, 43, 0};
    case WeightType::kQ6_K: return {256, 0, 0, 52, 1};
    case WeightType::kQ2_K: return {256, 0, 0, 20, 2};
    case WeightType::kQ3_K: return {256, 0, 0, 27, 1};
    case WeightType::kIQ4_XS: return {256, 0, 2, 33, 0};
    case WeightType::kIQ2_XXS: return {256, 0, 1, 16, 0};
    case WeightType::kIQ2_XS: return {256, 0, 1, 18, 0};
    case WeightType::kIQ2_S: return {256, 0, 1, 20, 0};
    case WeightType::kIQ3_XXS: return {256, 0, 1, 24, 0};
    case WeightType::kIQ3_S: return {256, 0, 1, 27, 0};
    case WeightType::kIQ1_S: return {256, 0, 1, 12, 0};
    case WeightType::kIQ1_M: return {256, 0, 0, 14, 0};
    case WeightType::kTQ1_0: return {256, 0, 0, 13, 1};
    case WeightType::kTQ2_0: return {256, 0, 0, 16, 1};
    case WeightType::kNVFP4: return {64, 0, 0, 9, 0};
    case WeightType::kQ1_0: return {128, 0, 1, 4, 0, 4};
    case WeightType::kQ2_0: return {64, 0, 1, 4, 0, 4, kSpreadPairs};
  }
  fail("the CPU has no kernels for weights of type {}", type_info(type).name);
}

using FourWords = uint32_t __attribute__((vector_size(16)));
using EightHalves = uint16_t __attribute__((vector_size(16)));

FourWords zip_low(FourWords a, FourWords b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); }
FourWords zip_high(FourWords a, FourWords b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); }
EightHalves zip_low(EightHalves a, EightHalves b) { return __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11); }
EightHalves zip_high(EightHalves a, EightHalves b) { return __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15); }

// Zipping the first half of the vectors with the second, once for each bit of their number, transposes them.
template <class Vector, int kSide>
void transpose_square(const uint8_t* from, int64_t from_stride, uint8_t* to, int to_stride) {
  std::array<Vector, kSide> now;
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) now[i] = read_as<Vector>(from + i * from_stride);
#pragma GCC unroll 3
  for (int round = 1; round < kSide; round *= 2) {
    const std::array<Vector, kSide> before = now;
#pragma GCC unroll 4
    for (int i = 0; i < kSide / 2; ++i) {
      now[2 * i] = zip_low(before[i], before[i + kSide / 2]);
      now[2 * i + 1] = zip_high(before[i], before[i + kSide / 2]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) write_as(to + i * to_stride, now[i]);
}

// Rows go eight at a time, which divides every ISA's band.
constexpr int kRowsTogether = 8;

// `count` fields of kSize bytes from each of eight rows. `to` is where the first row's first field goes.
template <int kSize>
[[gnu::always_inline]] inline void move_fields(const uint8_t* from, int64_t row_bytes, int count, uint8_t* to,
                                               int band_rows) {
  int field = 0;
  if constexpr (kSize > 1) {
    constexpr int kSide = 16 / kSize;
    using Vector = std::conditional_t<kSize == 4, FourWords, EightHalves>;
    for (; field + kSide <= count; field += kSide) {
      for (int row = 0; row < kRowsTogether; row += kSide) {
        transpose_square<Vector, kSide>(from + row * row_bytes + field * kSize, row_bytes,
                                        to + (field * band_rows + row) * kSize, band_rows * kSize);
      }
    }
  }
  for (; field < count; ++field) {
#pragma GCC unroll 8
    for (int row = 0; row < kRowsTogether; ++row)
      std::memcpy(to + (field * band_rows + row) * kSize, from + row * row_bytes + field * kSize, kSize);
  }
}

// One block of rows [row, row + 8) of a band.
[[gnu::always_inline]] inline void pack_block(const Layout& layout, const uint8_t* from, int64_t row_bytes,
                                              uint8_t* block, int row, int band_rows) {
  uint8_t* words = block + layout.words_offset() * band_rows + 4 * row;
  move_fields<1>(from, row_bytes, layout.leading_bytes, block + row, band_rows);
  move_fields<2>(from + layout.leading_bytes, row_bytes, layout.leading_halves,
                 block + layout.leading_bytes * band_rows + 2 * row, band_rows);
  move_fields<4>(from + layout.words_offset(), row_bytes, layout.words, words, band_rows);
  move_fields<2>(from + layout.trailing_offset(), row_bytes, layout.trailing_halves,
                 block + layout.trailing_offset() * band_rows + 2 * row, band_rows);
  for (int word = 0; word < layout.spread_words; ++word) {
    for (int i = 0; i < kRowsTogether; ++i) spread(words + 4 * (word * band_rows + i), layout.exchanges, false);
  }
}

}  // namespace

PackedMatrix::PackedMatrix(const Tensor& tensor, int rows_in_band)
    : source(tensor),
      type(tensor.type),
      rows(tensor.rows()),
      columns(tensor.columns()),
      band_rows(rows_in_band),
      blocks(ceil_div(columns, layout_of(type).weights)),
      block_bytes(layout_of(type).bytes() * band_rows) {}

void pack_band(const PackedMatrix& matrix, int band, uint8_t* out) {
  const Tensor& tensor = matrix.source;
  const Layout layout = layout_of(matrix.type);
  const int64_t row_bytes = tensor.row_bytes();
  const int bytes = layout.bytes();
  for (int row = 0; row < matrix.band_rows; row += kRowsTogether) {
    const int first = std::min(band * matrix.band_rows + row, matrix.rows);
    const int present = std::min(kRowsTogether, matrix.rows - first);
    const uint8_t* from = tensor.data + first * row_bytes;
    uint8_t* block = out;
    for (int64_t offset = 0; offset < row_bytes; offset += bytes, block += matrix.block_bytes) {
      if (present == kRowsTogether && offset + bytes <= row_bytes) {
        // The next eight rows, in the order of memory: eight short streams are too many for the hardware to follow.
        for (int i = 0; i < kRowsTogether * bytes; i += 64)
          __builtin_prefetch(from + kRowsTogether * (row_bytes + offset) + i);
        pack_block(layout, from + offset, row_bytes, block, row, matrix.band_rows);
        continue;
      }
      constexpr int kLargestBlock = 256;
      uint8_t padded[kRowsTogether][kLargestBlock] = {};
      for (int i = 0; i < present; ++i)
        std::memcpy(padded[i], from + i * row_bytes + offset, std::min<int64_t>(bytes, row_bytes - offset));
      pack_block(layout, &padded[0][0], kLargestBlock, block, row, matrix.band_rows);
    }
  }
}

void unpack_row(const PackedMatrix& matrix, int row, uint8_t* out) {
  const Layout layout = layout_of(matrix.type);
  const uint8_t* block = matrix.band(row / matrix.band_rows);
  for (int b = 0; b < matrix.blocks; ++b, block += matrix.block_bytes, out += layout.bytes()) {
    int offset = 0;
    const auto take = [&]<class Field>(int count, Field /*kind*/) {
      for (int i = 0; i < count; ++i, offset += sizeof(Field)) {
        write_as(out + offset,
                 read_as<Field>(block + offset * matrix.band_rows + row % matrix.band_rows * sizeof(Field)));
      }
    };
    take(layout.leading_bytes, uint8_t{});
    take(layout.leading_halves, uint16_t{});
    take(layout.words, uint32_t{});
    take(layout.trailing_halves, uint16_t{});
    for (int word = 0; word < layout.spread_words; ++word)
      spread(out + layout.words_offset() + 4 * word, layout.exchanges, true);
  }
}

}  // namespace quern::cpu
