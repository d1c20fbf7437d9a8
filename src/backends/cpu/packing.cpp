#include "backends/cpu/packing.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/block_layouts.h"
#include "base/bits.h"

namespace quern::cpu {
namespace {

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
[[gnu::always_inline]] inline void pack_block(const BlockLayout& layout, const uint8_t* from, int64_t row_bytes,
                                              uint8_t* block, int row, int band_rows) {
  const auto move_halves = [&](int file_offset, int offset, int count) {
    move_fields<2>(from + file_offset, row_bytes, count, block + offset * band_rows + 2 * row, band_rows);
  };
  move_fields<1>(from, row_bytes, layout.leading_bytes, block + row, band_rows);
  move_halves(layout.leading_bytes, layout.leading_bytes, layout.leading_halves);
  move_halves(layout.trailing_offset(), layout.words_offset(), layout.trailing_halves);
  uint8_t* words = block + layout.packed_words_offset() * band_rows + 4 * row;
  from += layout.words_offset();
  if (layout.arrangement.pack == nullptr) return move_fields<4>(from, row_bytes, layout.words, words, band_rows);

  for (int four = 0; four < kRowsTogether; four += 4) {
    FourWords in_file[kMaxBlockWords];
    FourWords packed[kMaxBlockWords];
    // The last square may overlap the one before.
    for (int word = 0; word < layout.words; word += 4) {
      const int first = std::min(word, layout.words - 4);
      transpose_square<FourWords, 4>(from + four * row_bytes + 4 * first, row_bytes,
                                     reinterpret_cast<uint8_t*>(in_file + first), sizeof(FourWords));
    }
    layout.arrangement.pack(in_file, packed);
    for (int word = 0; word < layout.words; ++word) write_as(words + 4 * (word * band_rows + four), packed[word]);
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
  const BlockLayout layout = layout_of(matrix.type);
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
  const BlockLayout layout = layout_of(matrix.type);
  const uint8_t* block = matrix.band(row / matrix.band_rows);
  for (int b = 0; b < matrix.blocks; ++b, block += matrix.block_bytes, out += layout.bytes()) {
    const auto field = [&](int offset, int size) {
      return block + offset * matrix.band_rows + row % matrix.band_rows * size;
    };
    const auto take = [&](int file_offset, int offset, int size, int count) {
      for (int i = 0; i < count * size; i += size) std::memcpy(out + file_offset + i, field(offset + i, size), size);
    };
    take(0, 0, 1, layout.leading_bytes);
    take(layout.leading_bytes, layout.leading_bytes, 2, layout.leading_halves);
    take(layout.trailing_offset(), layout.words_offset(), 2, layout.trailing_halves);
    take(layout.words_offset(), layout.packed_words_offset(), 4, layout.words);
    if (layout.arrangement.unpack == nullptr) continue;
    FourWords packed[kMaxBlockWords];
    FourWords in_file[kMaxBlockWords];
    uint8_t* words = out + layout.words_offset();
    for (int i = 0; i < layout.words; ++i) packed[i] = FourWords{read_as<uint32_t>(words + 4 * i)};
    layout.arrangement.unpack(packed, in_file);
    for (int i = 0; i < layout.words; ++i) write_as<uint32_t>(words + 4 * i, in_file[i][0]);
  }
}

}  // namespace quern::cpu
