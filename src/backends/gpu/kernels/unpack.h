// One lane's share of one row of a chunk, from memory to the operands of the matrix instructions; see layouts.h.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

template <LayoutId kId>
class Piece {
 public:
  static constexpr Layout kLayout = kLayouts[kId];
  static constexpr int kBits = kLayout.bits;
  static constexpr int kChunkBytes = kLayout.chunk_bytes;
  static constexpr bool kFloats = kLayout.floats;
  static constexpr bool kMins = kLayout.mins;
  static constexpr int kStepGroups = kStepColumns / kLayout.group;

  // Codes of a byte or more would fill the registers, so they wait for their step.
  QUERN_DEVICE void load(const uint8_t* chunk, int row) {
    const int piece = row * kParts + part();
    if constexpr (kBits >= 8) first_plane_ = chunk + 16 * piece;
    if constexpr (kBits < 8) low_ = load_words<kLowWords>(chunk, piece);
    if constexpr (kHighBits > 0) high_ = load_words<kHighBits>(chunk + kHighOffset, piece);
    if constexpr (kScaleWords > 0) scales_ = load_words<kScaleWords>(chunk + kScalesOffset, row);
  }

  QUERN_DEVICE Words<4> plane(int index) const { return load_words<4>(first_plane_, index * kPieces); }

  // Signed bytes, for each half of the step.
  QUERN_DEVICE void unpack(int step, const uint32_t (&levels)[4], uint32_t (&codes)[2]) const {
    if constexpr (kBits == 8) {
      const Words<4> two_steps = plane(step / 2);
      codes[0] = two_steps.at[step % 2 * 2];
      codes[1] = two_steps.at[step % 2 * 2 + 1];
    } else {
      const uint32_t low = field<kLowWords>(low_, step);
      uint32_t high = 0;
      if constexpr (kHighBits > 0) high = field<kHighBits>(high_, step);
      QUERN_UNROLL
      for (int half = 0; half < 2; ++half) {
        if constexpr (kTable) {
          codes[half] = look_up(levels, (low | high << 2) >> (16 * half));
        } else {
          codes[half] = (low >> (4 * half) & 0x0F0F0F0F) | (high >> (4 * half) & 0x0F0F0F0F) << 4;
          // With 128 added, no byte borrows from the next.
          if constexpr (kOffset != 0) codes[half] = (codes[half] + (128 - kOffset) * 0x01010101U) ^ 0x80808080;
        }
      }
    }
  }

  QUERN_DEVICE float scale(int group) const {
    if constexpr (kScales == Scales::kNone) return 1;
    if constexpr (kScales == Scales::kHalves) return from_half(short_at(group));
    if constexpr (kScales == Scales::kBrains) return __uint_as_float(short_at(group) << 16);
    if constexpr (kScales == Scales::kWhole)
      return (kMins ? from_half(short_at(0)) : __uint_as_float(scales_.at[0])) * byte_at(4 + group);
  }

  QUERN_DEVICE float min(int group) const {
    if constexpr (kScales == Scales::kHalves) return from_half(short_at(kGroups + group));
    if constexpr (kScales == Scales::kWhole) return from_half(short_at(1)) * byte_at(4 + kGroups + group);
  }

 private:
  // Device code can name a host's constant only if it is a plain number.
  static constexpr int kLowWords = kBits < 8 ? kLayout.low_words : 1;
  static constexpr int kHighBits = kLayout.high_bits;
  static constexpr int kScaleWords = kLayout.scale_words;
  static constexpr int kHighOffset = kLayout.high_offset;
  static constexpr int kScalesOffset = kLayout.scales_offset;
  static constexpr int kGroups = kLayout.groups;
  static constexpr int kOffset = kLayout.offset;
  static constexpr bool kTable = kLayout.table;
  static constexpr Scales kScales = kLayout.scales;

  // A step's eight fields of kWidth bits, each at the bottom of a nibble. Steps share a word by sharing its nibbles.
  template <int kWidth>
  QUERN_DEVICE static uint32_t field(const Words<kWidth>& words, int step) {
    return words.at[step * kWidth / 4] >> (step * kWidth % 4) & ((1U << kWidth) - 1) * 0x11111111;
  }

  QUERN_DEVICE static uint32_t look_up(const uint32_t (&levels)[4], uint32_t nibbles) {
    const uint32_t lower = pick_bytes(levels[0], levels[1], nibbles);
    if constexpr (kBits < 4) return lower;
    return pick_bytes(lower, pick_bytes(levels[2], levels[3], nibbles), 0x3210 | (nibbles >> 1 & 0x4444));
  }

  QUERN_DEVICE uint32_t short_at(int index) const { return scales_.at[index / 2] >> (index % 2 * 16) & 0xFFFF; }
  QUERN_DEVICE float byte_at(int index) const { return static_cast<int8_t>(scales_.at[index / 4] >> (index % 4 * 8)); }

  const uint8_t* first_plane_;
  Words<kLowWords> low_;
  Words<kHighBits == 0 ? 1 : kHighBits> high_;
  Words<kScaleWords == 0 ? 1 : kScaleWords> scales_;
};

}  // namespace quern::gpu
