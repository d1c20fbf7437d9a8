// One lane's share of one row of a chunk, from memory to the operands of the matrix instructions; see layouts.h.
#pragma once

#include <type_traits>

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

template <LayoutId kId>
struct Piece {
  // Device code can name a host's constant only if it is a plain number.
  static constexpr Layout kLayout = kLayouts[kId];
  static constexpr int kBits = kLayout.bits;
  static constexpr int kChunkBytes = kLayout.chunk_bytes;
  static constexpr bool kFloats = kLayout.floats;
  static constexpr bool kMins = kLayout.mins;
  static constexpr bool kTable = kLayout.table;
  static constexpr bool kLeftAligned = kLayout.left_aligned;
  static constexpr Scales kScales = kLayout.scales;
  static constexpr int kGroups = kLayout.groups;
  static constexpr int kStepGroups = kGroups / kSteps;
  static constexpr int kGroupsInScale = kLayout.scale_columns / kLayout.group;
  static constexpr int kEntry = kLayout.entry;
  static constexpr int kTopBits = kLayout.top_bits;
  static constexpr int kTopsOffset = kLayout.tops_offset;
  static constexpr int kLowParts = kLayout.low_parts;
  static constexpr int kLowWords = kLayout.low_words;
  static constexpr int kPlaneWords = kLowWords < 4 ? kLowWords : 4;
  static constexpr int kHighBits = kLayout.high_bits;
  static constexpr int kScaleWords = kLayout.scale_words;
  static constexpr int kHighOffset = kLayout.high_offset;
  static constexpr int kScalesOffset = kLayout.scales_offset;
  static constexpr int kWords = kLowWords + kHighBits + kScaleWords;

  using ChunkInputs = std::conditional_t<kFloats, HalfInputs, ByteInputs>;
  // Layouts without mins do not read the sums at its end.
  static constexpr int kInputBytes = sizeof(ChunkInputs) - (kFloats ? 0 : 16 * (kMins ? 2 - kStepGroups : 2));

  uint32_t words[kWords];  // the low planes, the high plane, the scales

  // Whether a lane's two rows share their planes.
  static constexpr bool kPaired = kBits >= 8 && kLaneRows == 2;

  QUERN_DEVICE static int low_part() { return part() / (kParts / kLowParts); }
  // Of a lane's first word in a chunk.
  QUERN_DEVICE static int low_offset(int row) { return 4 * kPlaneWords * (row * kLowParts + low_part()); }

  // Where a lane's words for its first row lie. Loops carry these along, which is cheaper than working them out again.
  struct Place {
    const uint8_t* low;
    const uint8_t* high;
    const uint8_t* scales;

    QUERN_DEVICE static Place in(const uint8_t* chunk, int row) {
      return {chunk + low_offset(row), chunk + kHighOffset + 4 * kHighBits * (row * kParts + part()),
              chunk + kScalesOffset + 4 * kScaleWords * row};
    }
    QUERN_DEVICE Place operator+(int64_t bytes) const { return {low + bytes, high + bytes, scales + bytes}; }
  };

  // That row, and in a warp of 32 also the one 8 below.
  QUERN_DEVICE static void load(Piece (&rows)[kLaneRows], const Place& place) {
    QUERN_UNROLL
    for (int plane = 0; plane < (kPaired ? kLowWords / 2 : 0); ++plane) {
      const Words<4> loaded = stream_words<4>(place.low + 16 * kWarpLanes * plane);
      QUERN_UNROLL
      for (int i = 0; i < 4; ++i) rows[i % kLaneRows].words[2 * plane + i / 2] = loaded.at[i];
    }
    QUERN_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const int piece = 8 * kParts * r;
      QUERN_UNROLL
      for (int i = 0; i < (kPaired ? 0 : kLowWords); i += kPlaneWords)
        rows[r].template fill<kPlaneWords>(i, place.low + 4 * (i * kPieces + 8 * r * kLowParts * kPlaneWords));
      if constexpr (kHighBits > 0) rows[r].template fill<kHighBits>(kLowWords, place.high + 4 * kHighBits * piece);
      if constexpr (kScaleWords > 0)
        rows[r].template fill<kScaleWords>(kLowWords + kHighBits, place.scales + 4 * kScaleWords * 8 * r);
    }
  }

  // The signed bytes of half a step.
  QUERN_DEVICE uint32_t bytes(int step, int half, const CodeTables& tables) const {
    if constexpr (kBits == 8) {
      return words[2 * step + half];
    } else if constexpr (kEntry > 0) {
      const auto* own = reinterpret_cast<const uint16_t*>(
          in_device_memory(reinterpret_cast<const uint8_t*>(tables.codebook + part() % (kEntry / 4))));
      uint32_t nibbles = own[entry_index(2 * step + half) * (kEntry / 4)];
      if constexpr (kHighBits > 0) nibbles |= field<1>(kLowWords, step) << (kBits - 1) >> (16 * half);
      return look_up(tables.levels, nibbles);
    } else if constexpr (kTable) {
      uint32_t nibbles = field<kLowWords>(0, step);
      if constexpr (kHighBits > 0) nibbles |= field<kHighBits>(kLowWords, step) << 2;
      return look_up(tables.levels, nibbles >> (16 * half));
    } else {
      uint32_t codes = moved<4>(words[step], 4 * half, kLeftAligned ? 4 : 0);
      if constexpr (kHighBits > 0) {
        codes |= moved<kHighBits>(words[kLowWords + step * kHighBits / 4], 4 * half + step * kHighBits % 4,
                                  kLeftAligned ? 4 - kHighBits : 4);
      }
      return codes;
    }
  }

  // Two of the four F16s of half a step.
  QUERN_DEVICE uint32_t halves(int step, int term, int half, int pair) const {
    return words[4 * (step * (kBits / 16) + term) + 2 * half + pair];
  }

  QUERN_DEVICE float scale(int group) const {
    if constexpr (kScales == Scales::kNone) return 1;
    if constexpr (kScales == Scales::kF16) return from_half(short_at(group / kGroupsInScale));
    if constexpr (kScales == Scales::kBf16) return __uint_as_float(short_at(group) << 16);
    if constexpr (kScales == Scales::kWhole)
      return (kMins ? from_half(short_at(0)) : __uint_as_float(scale_word(0))) * byte_at(4 + group);
    if constexpr (kScales == Scales::kNibbles)
      return from_half(short_at(0)) * (kMins ? nibble_at(8 + group) : fmaf(nibble_at(4 + group), 2, 1));
  }

  QUERN_DEVICE float min(int group) const {
    if constexpr (!kMins) return 0;
    if constexpr (kMins && kScales == Scales::kF16) return from_half(short_at(kGroups + group));
    if constexpr (kMins && kScales == Scales::kWhole) return from_half(short_at(1)) * byte_at(4 + kGroups + group);
    if constexpr (kMins && kScales == Scales::kNibbles) return from_half(short_at(1)) * nibble_at(8 + kGroups + group);
  }

 private:
  template <int kCount>
  QUERN_DEVICE void fill(int first, const uint8_t* place) {
    const Words<kCount> loaded = stream_words<kCount>(place);
    QUERN_UNROLL
    for (int i = 0; i < kCount; ++i) words[first + i] = loaded.at[i];
  }

  // In each byte, the kWidth bits from bit `from` on, moved to bit `to`.
  template <int kWidth>
  QUERN_DEVICE static uint32_t moved(uint32_t word, int from, int to) {
    return (from > to ? word >> (from - to) : word << (to - from)) & (((1U << kWidth) - 1) << to) * 0x01010101;
  }

  // A step's eight fields of kWidth bits, each at the bottom of a nibble. Steps share a word by sharing its nibbles.
  template <int kWidth>
  QUERN_DEVICE uint32_t field(int first_word, int step) const {
    return words[first_word + step * kWidth / 4] >> (step * kWidth % 4) & ((1U << kWidth) - 1) * 0x11111111;
  }

  // Which entry of the codebook half step `half` of the chunk has.
  QUERN_DEVICE uint32_t entry_index(int half) const {
    const uint32_t low = words[half / 4] >> (half % 4 * 8) & 255;
    if constexpr (kTopBits == 0) return low;
    // A lane's eight top fields take kTopBits bytes. If that is over a word, the last four come from a later one.
    const int skipped = kTopBits > 4 && half >= 4 ? kTopBits / 2 : 0;
    const int first = kTopsOffset + skipped;
    const uint32_t tops = kLowParts * kTopBits <= 4
                              ? bytes_from(first) >> (8 * kTopBits * low_part())
                              : (low_part() == 0 ? bytes_from(first) : bytes_from(first + kTopBits));
    return low | (tops >> (half * kTopBits - 8 * skipped) & ((1U << kTopBits) - 1)) << 8;
  }

  QUERN_DEVICE static uint32_t look_up(const uint32_t (&levels)[4], uint32_t nibbles) {
    const uint32_t lower = pick_bytes(levels[0], levels[1], nibbles);
    if constexpr (kBits < 4) return lower;
    return pick_bytes(lower, pick_bytes(levels[2], levels[3], nibbles), 0x3210 | (nibbles >> 1 & 0x4444));
  }

  QUERN_DEVICE uint32_t scale_word(int index) const { return words[kLowWords + kHighBits + index]; }
  QUERN_DEVICE uint32_t short_at(int index) const { return scale_word(index / 2) >> (index % 2 * 16) & 0xFFFF; }
  // Four bytes of the scales. Any past their end are junk.
  QUERN_DEVICE uint32_t bytes_from(int first) const {
    const uint32_t word = scale_word(smaller(first / 4, kScaleWords - 1));
    if (first % 4 == 0) return word;
    return pick_bytes(word, scale_word(smaller(first / 4 + 1, kScaleWords - 1)), 0x3210 + first % 4 * 0x1111);
  }
  // By way of kRounder, since converting an integer is slow.
  QUERN_DEVICE float byte_at(int index) const {
    const uint32_t raised = pick_bytes(scale_word(index / 4) ^ 0x80808080, kRounderBits, 0x7650 + index % 4);
    return __uint_as_float(raised) - (kRounder + 128);
  }
  QUERN_DEVICE float nibble_at(int index) const {
    return __uint_as_float(kRounderBits | (scale_word(index / 8) >> (index % 8 * 4) & 15)) - kRounder;
  }
};

// Calls `use` with a null pointer to the layout's kind of Piece.
template <int kId = 0, class Use>
QUERN_DEVICE void with_layout(LayoutId layout, const Use& use) {
  if (layout == kId) {
    use(static_cast<Piece<static_cast<LayoutId>(kId)>*>(nullptr));
  } else if constexpr (kId + 1 < kLayoutCount) {
    with_layout<kId + 1>(layout, use);
  }
}

}  // namespace quern::gpu
