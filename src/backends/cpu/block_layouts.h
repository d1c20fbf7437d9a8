// The fields of each weight type's block, and how packing rearranges their bits.
#pragma once

#include <cstdint>

#include "formats/weight_type.h"

namespace quern::cpu {

// The same word of four rows.
using FourWords = uint32_t __attribute__((vector_size(16)));

inline constexpr int kMaxBlockWords = 52;

// In a file, a block is some bytes, 16-bit halves, words and more halves. Packed, the halves all precede the words.
struct BlockLayout {
  // Between the file's words and the packed ones, in either direction. `from` is overwritten.
  using Rearrange = void (*)(FourWords* from, FourWords* to);
  struct Arrangement {
    Rearrange pack = nullptr;  // null if the words stay as they are
    Rearrange unpack = nullptr;
  };

  int weights;
  int leading_bytes;
  int leading_halves;
  int words;
  int trailing_halves;
  Arrangement arrangement;

  int words_offset() const { return leading_bytes + 2 * leading_halves; }
  int trailing_offset() const { return words_offset() + 4 * words; }
  int packed_words_offset() const { return words_offset() + 2 * trailing_halves; }
  int bytes() const { return trailing_offset() + 2 * trailing_halves; }
};

BlockLayout layout_of(WeightType type);

}  // namespace quern::cpu
