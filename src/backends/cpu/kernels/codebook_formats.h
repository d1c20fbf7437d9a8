// Formats whose codes take many operations to get. They give 32 weights at a time, `part(fields, index, codes)`, and
// always go through a panel, even for one token. Offsets are as in formats/parts_codebook.cpp.
#pragma once

#include "backends/cpu/kernels/codebook_lookup.h"

using EightSteps = Words[8];

// The codes of level i at index i, and of its negative at index 8 + i.
template <size_t kLevels>
constexpr std::array<uint8_t, 16> signed_levels(const std::array<int8_t, kLevels>& levels, int offset) {
  std::array<uint8_t, 16> codes{};
  for (size_t i = 0; i < kLevels; ++i) {
    codes[i] = offset + levels[i];
    codes[8 + i] = offset - levels[i];
  }
  return codes;
}

// Turns indices of levels into codes. Bit i of `signs` belongs to weight i.
QUERN_INLINE void apply_signs(const std::array<uint8_t, 16>& levels, Words signs, EightSteps& codes) {
  QUERN_UNROLL
  for (int step = 0; step < 8; ++step) {
    // The product has four copies of the four bits, seven apart, which puts bit b at bit 3 of byte b.
    codes[step] = look_up(&levels, codes[step] | ((signs >> (4 * step) & 15) * 0x01020408 & 0x08080808));
  }
}

QUERN_INLINE void split_entries(const Words (&entries)[4], EightSteps& indices) {
  QUERN_UNROLL
  for (int step = 0; step < 8; ++step) indices[step] = entries[step / 2] >> (step % 2 * 2) & 0x03030303;
}

// Gives each byte of seven signs the eighth, which makes the number of negative ones even.
QUERN_INLINE Words with_eighth_signs(Words signs) {
  Words parity = signs ^ signs << 4;
  parity ^= parity << 2;
  parity ^= parity << 1;
  return signs | (parity & 0x80808080);
}

// From four runs of seven signs, end to end.
QUERN_INLINE Words all_signs(Words word) {
  const Words halves = (word & 0x3FFF) | (word << 2 & 0x3FFF0000);
  return with_eighth_signs((halves & 0x007F007F) | (halves << 1 & 0x7F007F00));
}

QUERN_INLINE Ints odd_multiplier(Words scale) { return multiplier(bits_as<Ints>(2 * scale + 1)); }

// The levels of IQ2 and IQ3_XXS are smaller than 64.
constexpr int kLevelOffset = kVectorKind == Vectors::kArm ? 0 : 64;

struct IQ2_XXS {
  static constexpr Coding kCoding{256, 32, kLevelOffset, kLevelOffset + 64};
  static constexpr int kBytes = 66;
  static constexpr auto kLevels = signed_levels(decode::kIq2Levels, kCoding.offset);

  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    Words entries[4];
    four_entries<decode::kIq2XxsCodebook, 2>(fields, 2 + 8 * index, Words{}, entries);
    split_entries(entries, codes);
    apply_signs(kLevels, all_signs(fields.word(6 + 8 * index)), codes);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0) * 0.125F;
    for (int group = 0; group < 8; ++group) out.group_scales[group] = odd_multiplier(fields.word(6 + 8 * group) >> 28);
  }
};

struct IQ2_XS {
  static constexpr Coding kCoding{256, 16, kLevelOffset, kLevelOffset + 64};
  static constexpr int kBytes = 74;

  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    Words entries[4];
    Words signs{};
    QUERN_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Words word = fields.word(2 + 8 * index + 4 * i);
      two_entries<decode::kIq2XsCodebook, 2>(word & 0x01FF01FF, entries[2 * i], entries[2 * i + 1]);
      signs |= ((word >> 9 & 0x7F) | (word >> 17 & 0x7F00)) << (16 * i);
    }
    split_entries(entries, codes);
    apply_signs(IQ2_XXS::kLevels, with_eighth_signs(signs), codes);
  }
  QUERN_INLINE static void scales_at(Fields fields, int offset, Scales<16>& out) {
    out.scale = fields.half(0) * 0.125F;
    QUERN_UNROLL
    for (int group = 0; group < 16; ++group) out.group_scales[group] = odd_multiplier(fields.bits(offset, group, 4));
  }
  QUERN_INLINE static void scales(Fields fields, Scales<16>& out) { scales_at(fields, 66, out); }
};

struct IQ2_S {
  static constexpr Coding kCoding = IQ2_XS::kCoding;
  static constexpr int kBytes = 82;

  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    Words entries[4];
    four_entries<decode::kIq2SCodebook, 2, 2>(fields, 2 + 4 * index, fields.bits(66, index, 8), entries);
    split_entries(entries, codes);
    apply_signs(IQ2_XXS::kLevels, fields.word(34 + 4 * index), codes);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<16>& out) { IQ2_XS::scales_at(fields, 74, out); }
};

struct IQ3_XXS {
  static constexpr Coding kCoding = IQ2_XXS::kCoding;
  static constexpr int kBytes = 98;
  static constexpr auto kLevels = signed_levels(decode::kIq3XxsLevels, kCoding.offset);

  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    QUERN_UNROLL
    for (int i = 0; i < 2; ++i)
      four_entries<decode::kIq3XxsCodebook, 4>(fields, 2 + 8 * index + 4 * i, Words{}, codes + 4 * i);
    QUERN_UNROLL
    for (Words& step : codes) step &= 0x07070707;
    apply_signs(kLevels, all_signs(fields.word(66 + 4 * index)), codes);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0) * 0.25F;
    for (int group = 0; group < 8; ++group) out.group_scales[group] = odd_multiplier(fields.word(66 + 4 * group) >> 28);
  }
};

struct IQ3_S {
  static constexpr Coding kCoding{256, 32, 16, 31};
  static constexpr int kBytes = 110;
  static constexpr auto kLevels = signed_levels(decode::kIq3SLevels, kCoding.offset);

  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    QUERN_UNROLL
    for (int i = 0; i < 2; ++i)
      four_entries<decode::kIq3SCodebook, 4, 1>(fields, 2 + 8 * index + 4 * i, fields.bits(66, 2 * index + i, 4),
                                                codes + 4 * i);
    QUERN_UNROLL
    for (Words& step : codes) step &= 0x07070707;
    apply_signs(kLevels, fields.word(74 + 4 * index), codes);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0);
    QUERN_UNROLL
    for (int group = 0; group < 8; ++group) out.group_scales[group] = odd_multiplier(fields.bits(106, group, 4));
  }
};

// A weight is -1, 0 or 1, plus or minus an eighth. Counted in eighths that is 8 * (index - 1) +- 1.
struct IQ1_S {
  static constexpr Coding kCoding = IQ3_S::kCoding;
  static constexpr int kBytes = 50;

  // `down` is not zero where the eighth is taken away.
  QUERN_INLINE static Words code(Words index, Words down, uint32_t offset) {
    return index * 8 + (down != 0 ? Words{} + (offset - 9) * 0x01010101 : Words{} + (offset - 7) * 0x01010101);
  }
  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    const Words more = fields.bits(34, index, 16);
    Words entries[4];
    four_entries<decode::kIq1Codebook, 2, 3>(fields, 2 + 4 * index, more, entries);
    split_entries(entries, codes);
    QUERN_UNROLL
    for (Words& step : codes) step = code(step, more >> 15, kCoding.offset);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0) * 0.125F;
    QUERN_UNROLL
    for (int group = 0; group < 8; ++group)
      out.group_scales[group] = odd_multiplier(fields.bits(34, group, 16) >> 12 & 7);
  }
};

struct IQ1_M {
  static constexpr Coding kCoding = Q6_K::kCoding;
  static constexpr int kBytes = 56;

  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    const Words more = fields.bits(32, index, 16);
    Words entries[4];
    four_entries<decode::kIq1Codebook, 2, 4>(fields, 4 * index, more, entries);
    split_entries(entries, codes);
    QUERN_UNROLL
    for (int step = 0; step < 8; ++step)
      codes[step] = IQ1_S::code(codes[step], more & 8 << (step / 2 * 4), kCoding.offset);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<16>& out) {
    Words half{};
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) half |= fields.bits(48, i, 16) >> 12 << (4 * i);
    out.scale = halves_to_floats(half) * 0.125F;
    QUERN_UNROLL
    for (int group = 0; group < 16; ++group)
      out.group_scales[group] = odd_multiplier(fields.bits(48, group / 4, 16) >> (group % 4 * 3) & 7);
  }
};

// Digit n of a byte is 3 * (byte * 3^n mod 256) / 256. Runs of 32, 16 and 4 bytes give 5, 5 and 4 digits each.
struct TQ1_0 {
  static constexpr Coding kCoding = TQ2_0::kCoding;
  static constexpr int kBytes = 54;

  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    static constexpr uint16_t kPowers[5] = {1, 3, 9, 27, 81};
    QUERN_UNROLL
    for (int step = 0; step < 8; ++step) {
      const int i = index * 32 + step * 4;
      const int offset = i < 160 ? i % 32 : i < 240 ? 32 + i % 16 : 48;
      const uint16_t power = kPowers[i < 160 ? i / 32 : i < 240 ? (i - 160) / 16 : (i - 240) / 4];
      const auto bytes = bits_as<Shorts>(fields.word(offset));
      codes[step] = bits_as<Words>((bytes * power & 255) * 3 >> 8 | (((bytes >> 8) * power & 255) * 3 & 0x300));
    }
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) { out.scale = fields.half(52); }
};
