// How each weight format's codes and scales are unpacked, kLanes rows at a time. Offsets are those of a packed block;
// see block_layouts.cpp. formats/parts.cpp has the scalar version of each, for the blocks of a file.
//
// `codes(fields, group, step)` gives weights 4 * step to 4 * step + 3 of a group. A loop over groups is unrolled
// kTogether times, so that its shifts are constants. With kPairedSteps, steps s and s + 4 share their bytes.
#pragma once

#include "backends/cpu/kernels/coding.h"

// One packed block of a band, seen by one of its vectors. See packing.h.
struct Fields {
  const uint8_t* block;
  int vector;

  QUERN_INLINE const uint8_t* at(int offset, int size) const {
    return block + offset * kBandRows + vector * kLanes * size;
  }
  QUERN_INLINE Words word(int offset) const { return load<Words>(at(offset, 4)); }
  QUERN_INLINE Floats half(int offset) const { return load_f16(at(offset, 2)); }
  // Field `index` of a run of fields that are `width` bits each.
  QUERN_INLINE Words bits(int offset, int index, int width) const {
    return word(offset + index * width / 32 * 4) >> (index * width % 32) & ((1U << width) - 1);
  }

  // One of eight steps of codes that lie as code_pieces.h says.
  template <int kWidth>
  QUERN_INLINE Words codes(int offset, int step) const {
    Words codes{};
    QUERN_UNROLL
    for (int i = 0; i < kMaxCodePieces; ++i) {
      const CodePiece piece = kCodePieces<kWidth>[step][i];
      if (piece.mask != 0) codes |= word(offset + 4 * piece.word) >> piece.shift & piece.mask;
    }
    return codes;
  }

  // Of 32 codes in 16 bytes, the first 16 are the low halves.
  QUERN_INLINE Words nibbles(int offset, int step) const {
    return word(offset + step % 4 * 4) >> (step / 4 * 4) & 0x0F0F0F0F;
  }
};

QUERN_INLINE Words move_bit(Words word, int from, int to) {
  return from < to ? word << (to - from) : word >> (from - to);
}

// Takes the bits under `mask` in each byte, which are at bit `from`, to bit 4.
QUERN_INLINE Words above_nibble(Words word, int from, uint32_t mask) {
  return move_bit(word, from, 4) & mask * 0x10101010;
}

// Two of each lane's bytes, as 16 bits each. That is one shuffle, where shifts and masks would take four instructions.
template <int kLow, int kHigh, int... kByte>
QUERN_INLINE Ints widened_bytes(Words words, std::integer_sequence<int, kByte...> /*bytes*/) {
  using Bytes = uint8_t __attribute__((vector_size(kLanes * 4)));
  return bits_as<Ints>(__builtin_shufflevector(
      bits_as<Bytes>(words), Bytes{},
      (kByte % 2 == 1 ? kLanes * 4 + kByte : kByte / 4 * 4 + (kByte % 4 == 0 ? kLow : kHigh))...));
}
template <int kLow, int kHigh>
QUERN_INLINE Ints widened_bytes(Words words) {
  return widened_bytes<kLow, kHigh>(words, std::make_integer_sequence<int, kLanes * 4>{});
}

// What `multiplier` makes of each of four bytes, less kBias. They go to every `stride`th of `out`.
template <uint16_t kBias = 0>
QUERN_INLINE void four_multipliers(Words bytes, Ints* out, int stride = 1) {
  const Ints twice[4] = {widened_bytes<0, 0>(bytes), widened_bytes<1, 1>(bytes), widened_bytes<2, 2>(bytes),
                         widened_bytes<3, 3>(bytes)};
  QUERN_UNROLL
  for (int i = 0; i < 4; ++i)
    out[i * stride] = kFourByteDot ? (twice[i] & 0xFFFF) - kBias : bits_as<Ints>(bits_as<Shorts>(twice[i]) - kBias);
}

// Sets the scales and mins of four groups, which have a byte of each.
template <int kGroups>
QUERN_INLINE void set_four_groups(Words scales, Words mins, int first, Scales<kGroups>& out) {
  four_multipliers(scales, out.group_scales + first);
  out.min_pairs[first / 2] = widened_bytes<0, 1>(mins);
  out.min_pairs[first / 2 + 1] = widened_bytes<2, 3>(mins);
}

// A table of signed levels as unsigned codes.
constexpr std::array<uint8_t, 16> shifted_levels(const std::array<int8_t, 16>& levels, int offset) {
  std::array<uint8_t, 16> codes{};
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = levels[i] + offset;
  return codes;
}

struct Q4_0 {
  static constexpr Coding kCoding{32, 32, 8, 15};
  static constexpr int kBytes = 18;
  static constexpr int kTogether = 1;
  static constexpr bool kPairedSteps = true;
  QUERN_INLINE static Words codes(Fields fields, int /*group*/, int step) { return fields.nibbles(2, step); }
  QUERN_INLINE static void scales(Fields fields, Scales<1>& out) { out.scale = fields.half(0); }
};

struct Q4_1 {
  static constexpr Coding kCoding{32, 32, 0, 15, true};
  static constexpr int kBytes = 20;
  static constexpr int kTogether = 1;
  static constexpr bool kPairedSteps = true;
  QUERN_INLINE static Words codes(Fields fields, int /*group*/, int step) { return fields.nibbles(4, step); }
  QUERN_INLINE static void scales(Fields fields, Scales<1>& out) { out = {fields.half(0), fields.half(2)}; }
};

struct Q5_0 : Q4_0 {
  static constexpr Coding kCoding{32, 32, 16, 31};
  static constexpr int kBytes = 22;
  static constexpr bool kPairedSteps = false;
  QUERN_INLINE static Words codes(Fields fields, int /*group*/, int step) { return fields.codes<5>(2, step); }
};

struct Q5_1 : Q4_1 {
  static constexpr Coding kCoding{32, 32, 0, 31, true};
  static constexpr int kBytes = 24;
  static constexpr bool kPairedSteps = false;
  QUERN_INLINE static Words codes(Fields fields, int /*group*/, int step) { return fields.codes<5>(4, step); }
};

struct Q8_0 : Q4_0 {
  static constexpr Coding kCoding{32, 32, kByteOffset, 255};
  static constexpr int kBytes = 34;
  static constexpr bool kPairedSteps = false;
  QUERN_INLINE static Words codes(Fields fields, int /*group*/, int step) {
    return fields.word(2 + 4 * step) ^ kByteOffset * 0x01010101U;
  }
};

struct IQ4_NL : Q4_0 {
  static constexpr Coding kCoding = Q8_0::kCoding;
  static constexpr auto kLevels = shifted_levels(decode::kIq4Levels, kCoding.offset);
  QUERN_INLINE static Words codes(Fields fields, int /*group*/, int step) {
    return look_up(&kLevels, fields.nibbles(2, step));
  }
};

struct MXFP4 {
  static constexpr Coding kCoding = Q5_0::kCoding;
  static constexpr int kBytes = 17;
  static constexpr int kTogether = 1;
  static constexpr bool kPairedSteps = true;
  static constexpr auto kLevels = shifted_levels(decode::kFp4Levels, kCoding.offset);
  QUERN_INLINE static Words codes(Fields fields, int /*group*/, int step) {
    return look_up(&kLevels, fields.nibbles(1, step));
  }

  // 2^(byte - 128), which is subnormal for the bytes 0 and 1. It stops at 2^104, far beyond any model, so that
  // kRounder times it is finite.
  QUERN_INLINE static void scales(Fields fields, Scales<1>& out) {
    const Ints byte = smaller(load_signed_bytes(fields.at(0, 1)) & 255, Ints{} + 232);
    out.scale = bits_as<Floats>(byte < 2 ? (byte + 1) << 21 : (byte - 1) << 23);
  }
};

struct Q4_K {
  static constexpr Coding kCoding{256, 32, 0, 15, true};
  static constexpr int kBytes = 144;
  static constexpr int kTogether = 1;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) { return fields.codes<4>(16 + 16 * group, step); }

  // Four groups at a time, a byte for each. The last four keep their top two bits above those of the first four.
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0);
    out.min_scale = -fields.half(2);
    const Words words[3] = {fields.word(4), fields.word(8), fields.word(12)};
    set_four_groups(words[0] & 0x3F3F3F3F, words[1] & 0x3F3F3F3F, 0, out);
    set_four_groups((words[2] & 0x0F0F0F0F) | above_nibble(words[0], 6, 3),
                    (words[2] >> 4 & 0x0F0F0F0F) | above_nibble(words[1], 6, 3), 4, out);
  }
};

struct Q5_K : Q4_K {
  static constexpr Coding kCoding{256, 32, 0, 31, true};
  static constexpr int kBytes = 176;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) { return fields.codes<5>(16 + 20 * group, step); }
};

struct Q6_K {
  static constexpr Coding kCoding{256, 16, 32, 63};
  static constexpr int kBytes = 210;
  static constexpr int kTogether = 2;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) { return fields.codes<6>(18 + 12 * group, step); }

  QUERN_INLINE static void scales(Fields fields, Scales<16>& out) {
    out.scale = fields.half(0);
    QUERN_UNROLL
    for (int group = 0; group < 16; ++group) {
      out.group_scales[group] =
          multiplier(bits_as<Ints>(fields.word(2 + group / 4 * 4) << (24 - group % 4 * 8)) >> 24, kCoding.short_runs);
    }
  }
};

struct Q2_K {
  static constexpr Coding kCoding{256, 16, 0, 3, true};
  static constexpr int kBytes = 84;
  static constexpr int kTogether = 2;
  // A code times its group's scale still fits in a byte. With a four-byte dot product, a panel of those products
  // spares every token a multiplication for each group.
  static constexpr Coding kPanelCoding = kFourByteDot ? Coding{256, 16, 0, 45, true, Coding::kNone} : kCoding;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) { return fields.codes<2>(20 + 4 * group, step); }

  QUERN_INLINE static void scales(Fields fields, Scales<16>& out) {
    out.scale = fields.half(0);
    out.min_scale = -fields.half(2);
    QUERN_UNROLL
    for (int first = 0; first < 16; first += 4) {
      const Words four = fields.word(4 + first);
      set_four_groups(four & 0x0F0F0F0F, four >> 4 & 0x0F0F0F0F, first, out);
    }
  }
};

struct Q3_K {
  static constexpr Coding kCoding{256, 16, 4, 7};
  static constexpr int kBytes = 110;
  static constexpr int kTogether = 2;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) {
    return fields.codes<3>(14 + 12 * (group >> 1), (group & 1) * 4 + step);
  }

  QUERN_INLINE static void scales(Fields fields, Scales<16>& out) {
    out.scale = fields.half(0);
    QUERN_UNROLL
    for (int group = 0; group < 16; ++group) {
      const int four = group / 4;
      const Words scales =
          (fields.word(2 + four % 2 * 4) >> (four / 2 * 4) & 0x0F0F0F0F) | above_nibble(fields.word(10), 2 * four, 3);
      out.group_scales[group] = multiplier(bits_as<Ints>(scales >> (group % 4 * 8) & 255) - 32, kCoding.short_runs);
    }
  }
};

struct IQ4_XS {
  static constexpr Coding kCoding{256, 32, kByteOffset, 255};
  static constexpr int kBytes = 136;
  static constexpr int kTogether = 1;
  static constexpr bool kPairedSteps = true;
  // A wide code has room for its product with the group's scale.
  static constexpr Coding kPanelCoding = kCoding.wide ? Coding{256, 32, 0, 255, false, Coding::kNone} : kCoding;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) {
    return look_up(&IQ4_NL::kLevels, fields.nibbles(8 + 16 * group, step));
  }

  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0);
    // Byte i of both words is for groups 2i and 2i + 1.
    const Words low = fields.word(4);
    const auto pairs = bits_as<Words>(widened_bytes<0, 1>(load_shorts(fields.at(2, 2))));
    const Words high = pairs | pairs << 4;
    four_multipliers<32>((low & 0x0F0F0F0F) | above_nibble(high, 0, 3), out.group_scales, 2);
    four_multipliers<32>((low >> 4 & 0x0F0F0F0F) | above_nibble(high, 2, 3), out.group_scales + 1, 2);
  }
};

struct TQ2_0 {
  static constexpr Coding kCoding{256, 32, 1, 3, false, Coding::kNone};
  static constexpr int kBytes = 66;
  static constexpr int kTogether = 1;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) { return fields.codes<2>(2 + 8 * group, step); }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) { out.scale = fields.half(0); }
};

// Packing has moved the bit of step s to bit s of each byte.
struct Q1_0 {
  static constexpr Coding kCoding{128, 32, 1, 3, false, Coding::kNone};
  static constexpr int kBytes = 18;
  static constexpr int kTogether = 1;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) {
    const Words word = fields.word(2 + 4 * group);
    return (step == 0 ? word << 1 : word >> (step - 1)) & 0x02020202;
  }
  QUERN_INLINE static void scales(Fields fields, Scales<4>& out) { out.scale = fields.half(0); }
};

struct Q2_0 {
  static constexpr Coding kCoding{64, 32, 1, 3, false, Coding::kNone};
  static constexpr int kBytes = 18;
  static constexpr int kTogether = 1;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) { return fields.codes<2>(2 + 8 * group, step); }
  QUERN_INLINE static void scales(Fields fields, Scales<2>& out) { out.scale = fields.half(0); }
};

struct NVFP4 {
  static constexpr Coding kCoding{64, 16, 16, 31, false, Coding::kFloats};
  static constexpr int kBytes = 36;
  static constexpr int kTogether = 1;
  QUERN_INLINE static Words codes(Fields fields, int group, int step) {
    return look_up(&MXFP4::kLevels, fields.word(4 + 8 * group + step % 2 * 4) >> (step / 2 * 4) & 0x0F0F0F0F);
  }

  // In units of 2^-10, which also halves the doubled FP4 values, a scale is its mantissa if subnormal, and otherwise (8
  // + mantissa) << (exponent - 1).
  QUERN_INLINE static void scales(Fields fields, Scales<4>& out) {
    out.scale = splat(0x1p-10F);
    QUERN_UNROLL
    for (int group = 0; group < 4; ++group) {
      const auto byte = bits_as<Ints>(fields.bits(0, group, 8));
      const Ints size = byte == 0x7F ? Ints{} : byte & 0x7F;
      out.group_scales[group] = size < 8 ? bits_as<Ints>(to_floats(size)) : (size << 20) + (129 << 23);
    }
  }
};

// Float weights are packed in blocks of 16 columns.
constexpr int kFloatBlock = 16;

struct F32 {
  static constexpr int kBytes = 4 * kFloatBlock;
  QUERN_INLINE static Floats weights(Fields fields, int column) { return bits_as<Floats>(fields.word(4 * column)); }
};

struct F16 {
  static constexpr int kBytes = 2 * kFloatBlock;
  QUERN_INLINE static Floats weights(Fields fields, int column) { return fields.half(2 * column); }
};

// BF16 products are defined so that vdpbf16ps can form them. Inputs are rounded to BF16 too, as in llama.cpp. A word
// holds two columns, and the later one is added first. That instruction takes subnormal numbers for zero, so weights
// and inputs below 2^-55 count as zero on every ISA: any sum is then a multiple of 2^-124.
struct BF16 {
  static constexpr int kBytes = 2 * kFloatBlock;

  QUERN_INLINE static Words without_tiny(Words pairs) {
    return pairs & bits_as<Words>(bits_as<SignedShorts>(pairs & 0x7FFF7FFF) >= (127 - 55) << 7);
  }
  QUERN_INLINE static Words pair(Fields fields, int index) { return without_tiny(fields.word(4 * index)); }
  // By their order in the sum.
  QUERN_INLINE static Floats weights(Fields fields, int place) {
    return bits_as<Floats>(pair(fields, place >> 1) << ((place & 1) * 16) & 0xFFFF0000);
  }

  // To the nearest, or the even one of two. A sum's carry could turn NaN into a number, so that is kept apart.
  QUERN_INLINE static Words rounded(Floats floats) {
    const auto bits = bits_as<Words>(floats);
    const auto is_nan = bits_as<Ints>(bits & 0x7FFFFFFF) > 0x7F800000;
    return without_tiny((is_nan ? bits | 0x00400000 : bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
  }
  QUERN_INLINE static Floats inputs(Floats floats) {
    const auto two = bits_as<Pairs>(rounded(floats));
    return bits_as<Floats>(two << 32 | two >> 32);
  }
};
