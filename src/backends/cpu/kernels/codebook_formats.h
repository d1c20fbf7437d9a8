// Formats whose codes take many operations to get. They give 32 weights at a time: `part(fields, index, codes)` turns
// that part's codebook entries into its codes. Offsets are those of a packed block; see block_layouts.cpp.
#pragma once

#include "backends/cpu/kernels/codebook_lookup.h"

// Unpacks the parts of one block.
template <class Format>
struct PartReader {
  QUERN_INLINE explicit PartReader(Fields block) : fields(block), lookups(block) {}
  QUERN_INLINE void read(int index, EightSteps& codes) const {
    if constexpr (kHasCodebook) lookups.entries(index, codes);
    Format::part(fields, index, codes);
  }

  static constexpr bool kHasCodebook = requires { Format::kFieldBits; };
  Fields fields;
  std::conditional_t<kHasCodebook, Lookups<Format>, Fields> lookups;
};

// The codes of level i at index i, and of its negative at index `sign_bit` + i.
template <size_t kLevels>
constexpr std::array<uint8_t, 16> signed_levels(const std::array<int8_t, kLevels>& levels, int offset, int sign_bit) {
  std::array<uint8_t, 16> codes{};
  for (size_t i = 0; i < kLevels; ++i) {
    codes[i] = offset + levels[i];
    codes[sign_bit + i] = offset - levels[i];
  }
  return codes;
}

// Turns an entry of eight weights into two steps' codes. Bit 2 of each half of a byte of `more` joins the index there.
QUERN_INLINE void look_up_halves(const std::array<uint8_t, 16>& levels, Words more, Words* codes) {
  // Of an index's high half, x86 heeds only the top bit, which is clear.
  constexpr uint32_t kMask = kVectorKind == Vectors::kX86 ? ~0U : 0x0F0F0F0F;
  const Words indices = codes[0] | (more & 0x44444444);
  codes[0] = look_up(&levels, indices & kMask);
  codes[1] = look_up(&levels, indices >> 4 & kMask);
}

// In these two, the sign of weight 8j + 4h + b is bit j of half h of byte b.
QUERN_INLINE void sign_eights(const std::array<uint8_t, 16>& levels, Words signs, EightSteps& codes) {
  QUERN_UNROLL
  for (int j = 0; j < 4; ++j) look_up_halves(levels, move_bit(signs, j, 2), codes + 2 * j);
}

QUERN_INLINE void sign_fours(const std::array<uint8_t, 16>& levels, Words signs, EightSteps& codes) {
  QUERN_UNROLL
  for (int step = 0; step < 8; ++step)
    codes[step] = look_up(&levels, codes[step] | (move_bit(signs, step / 2 + step % 2 * 4, 3) & 0x08080808));
}

// For formats that store seven of eight signs.
QUERN_INLINE Words all_signs(Words word) { return (word & 0x0FFFFFFF) ^ word << 4; }

QUERN_INLINE Ints odd_multiplier(Words scale) { return multiplier(bits_as<Ints>(2 * scale + 1)); }

// The levels of IQ2 and IQ3_XXS are smaller than 64.
constexpr int kLevelOffset = kVectorKind == Vectors::kArm ? 0 : 64;

struct IQ2_XXS {
  static constexpr Coding kCoding{256, 32, kLevelOffset, kLevelOffset + 64};
  static constexpr int kBytes = 66;
  static constexpr auto kLevels = signed_levels(decode::kIq2Levels, kCoding.offset, 4);
  static constexpr const auto& kCodebook = decode::kIq2XxsCodebook;
  static constexpr int kFieldBits = 2;

  QUERN_INLINE static FourIndices indices(Fields /*fields*/, int i) { return {2 + 8 * i}; }
  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    sign_eights(kLevels, all_signs(fields.word(6 + 8 * index)), codes);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0) * 0.125F;
    for (int group = 0; group < 8; ++group) out.group_scales[group] = odd_multiplier(fields.word(6 + 8 * group) >> 28);
  }
};

struct IQ2_XS {
  static constexpr Coding kCoding{256, 16, kLevelOffset, kLevelOffset + 64};
  static constexpr int kBytes = 74;
  static constexpr const auto& kCodebook = decode::kIq2XsCodebook;
  static constexpr int kFieldBits = 2;

  QUERN_INLINE static FourIndices indices(Fields fields, int i) {
    return {10 + 8 * i, fields.word(14 + 8 * i) >> 28, 1};
  }
  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    sign_eights(IQ2_XXS::kLevels, all_signs(fields.word(14 + 8 * index)), codes);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<16>& out) {
    out.scale = fields.half(0) * 0.125F;
    QUERN_UNROLL
    for (int group = 0; group < 16; ++group) {
      const Words four = (move_bit(fields.word(2 + group / 8 * 4), group % 2 * 4, 1) & 0x1E1E1E1E) | 0x01010101;
      out.group_scales[group] = multiplier(bits_as<Ints>(four >> (group / 2 % 4 * 8) & 255));
    }
  }
};

struct IQ2_S : IQ2_XS {
  static constexpr int kBytes = 82;
  static constexpr const auto& kCodebook = decode::kIq2SCodebook;

  QUERN_INLINE static FourIndices indices(Fields fields, int i) { return {18 + 8 * i, fields.bits(10, i, 8), 2}; }
  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    sign_eights(IQ2_XXS::kLevels, fields.word(22 + 8 * index), codes);
  }
};

struct IQ3_XXS {
  static constexpr Coding kCoding = IQ2_XXS::kCoding;
  static constexpr int kBytes = 98;
  static constexpr auto kLevels = signed_levels(decode::kIq3XxsLevels, kCoding.offset, 8);
  static constexpr const auto& kCodebook = decode::kIq3XxsCodebook;
  static constexpr int kFieldBits = 4;

  QUERN_INLINE static FourIndices indices(Fields /*fields*/, int i) { return {2 + 12 * (i >> 1) + 4 * (i & 1)}; }
  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    sign_fours(kLevels, all_signs(fields.word(10 + 12 * index)), codes);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0) * 0.25F;
    for (int group = 0; group < 8; ++group)
      out.group_scales[group] = odd_multiplier(fields.word(10 + 12 * group) >> 28);
  }
};

struct IQ3_S {
  static constexpr Coding kCoding{256, 32, 16, 31};
  static constexpr int kBytes = 110;
  static constexpr auto kLevels = signed_levels(decode::kIq3SLevels, kCoding.offset, 8);
  static constexpr const auto& kCodebook = decode::kIq3SCodebook;
  static constexpr int kFieldBits = 4;

  QUERN_INLINE static FourIndices indices(Fields fields, int i) {
    return {14 + 12 * (i >> 1) + 4 * (i & 1), fields.bits(6, i, 4), 1};
  }
  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    sign_fours(kLevels, fields.word(22 + 12 * index), codes);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0);
    QUERN_UNROLL
    for (int group = 0; group < 8; ++group) out.group_scales[group] = odd_multiplier(fields.bits(2, group, 4));
  }
};

// An IQ1 weight is -1, 0 or 1 plus an eighth, or from index 4 on, minus an eighth.
constexpr std::array<int8_t, 16> kIq1Eighths = {-7, 1, 9, 0, -9, -1, 7};

QUERN_INLINE Words copies_of_bit(Words word, int bit) {
  return bits_as<Words>(bits_as<Ints>(word << (31 - bit)) >> 31);
}

struct IQ1_S {
  static constexpr Coding kCoding = IQ3_S::kCoding;
  static constexpr int kBytes = 50;
  static constexpr auto kLevels = shifted_levels(kIq1Eighths, kCoding.offset);
  static constexpr const auto& kCodebook = decode::kIq1Codebook;
  static constexpr int kFieldBits = 2;

  QUERN_INLINE static FourIndices indices(Fields fields, int i) { return {18 + 4 * i, fields.bits(2, i, 16), 3}; }
  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    const Words down = copies_of_bit(fields.bits(2, index, 16), 15);
    QUERN_UNROLL
    for (int j = 0; j < 4; ++j) look_up_halves(kLevels, down, codes + 2 * j);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) {
    out.scale = fields.half(0) * 0.125F;
    QUERN_UNROLL
    for (int group = 0; group < 8; ++group)
      out.group_scales[group] = odd_multiplier(fields.bits(2, group, 16) >> 12 & 7);
  }
};

struct IQ1_M {
  static constexpr Coding kCoding = Q6_K::kCoding;
  static constexpr int kBytes = 56;
  static constexpr auto kLevels = shifted_levels(kIq1Eighths, kCoding.offset);
  static constexpr const auto& kCodebook = decode::kIq1Codebook;
  static constexpr int kFieldBits = 2;

  QUERN_INLINE static FourIndices indices(Fields fields, int i) { return {24 + 4 * i, fields.bits(0, i, 16), 4}; }
  QUERN_INLINE static void part(Fields fields, int index, EightSteps& codes) {
    const Words more = fields.bits(0, index, 16);
    QUERN_UNROLL
    for (int j = 0; j < 4; ++j) look_up_halves(kLevels, copies_of_bit(more, 4 * j + 3), codes + 2 * j);
  }
  QUERN_INLINE static void scales(Fields fields, Scales<16>& out) {
    Words half{};
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) half |= fields.bits(16, i, 16) >> 12 << (4 * i);
    out.scale = f16_to_floats(half) * 0.125F;
    QUERN_UNROLL
    for (int group = 0; group < 16; ++group)
      out.group_scales[group] = odd_multiplier(fields.bits(16, group / 4, 16) >> (group % 4 * 3) & 7);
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
      const int offset = 2 + (i < 160 ? i % 32 : i < 240 ? 32 + i % 16 : 48);
      const uint16_t power = kPowers[i < 160 ? i / 32 : i < 240 ? (i - 160) / 16 : (i - 240) / 4];
      const auto bytes = bits_as<Shorts>(fields.word(offset));
      codes[step] = bits_as<Words>((bytes * power & 255) * 3 >> 8 | (((bytes >> 8) * power & 255) * 3 & 0x300));
    }
  }
  QUERN_INLINE static void scales(Fields fields, Scales<8>& out) { out.scale = fields.half(0); }
};
