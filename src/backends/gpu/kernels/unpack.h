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

  // Where a lane's words for its first row lie. Loops carry these along, which is cheaper than working them out again.
  struct Place {
    const uint8_t* low;
    const uint8_t* high;
    const uint8_t* scales;

    QUERN_DEVICE static Place in(const uint8_t* chunk, int row) {
      const int piece = row * kParts + part();
      return {chunk + 4 * kPlaneWords * piece, chunk + kHighOffset + 4 * kHighBits * piece,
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
        rows[r].template fill<kPlaneWords>(i, place.low + 4 * (i * kPieces + piece * kPlaneWords));
      if constexpr (kHighBits > 0) rows[r].template fill<kHighBits>(kLowWords, place.high + 4 * kHighBits * piece);
      if constexpr (kScaleWords > 0)
        rows[r].template fill<kScaleWords>(kLowWords + kHighBits, place.scales + 4 * kScaleWords * 8 * r);
    }
  }

  // The signed bytes of half a step.
  QUERN_DEVICE uint32_t bytes(int step, int half, const uint32_t (&levels)[4]) const {
    if constexpr (kBits == 8) {
      return words[2 * step + half];
    } else if constexpr (kTable) {
      uint32_t nibbles = field<kLowWords>(0, step);
      if constexpr (kHighBits > 0) nibbles |= field<kHighBits>(kLowWords, step) << 2;
      return look_up(levels, nibbles >> (16 * half));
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
    if constexpr (kScales == Scales::kF16) return from_half(short_at(group));
    if constexpr (kScales == Scales::kBf16) return __uint_as_float(short_at(group) << 16);
    if constexpr (kScales == Scales::kWhole)
      return (kMins ? from_half(short_at(0)) : __uint_as_float(scale_word(0))) * byte_at(4 + group);
  }

  QUERN_DEVICE float min(int group) const {
    if constexpr (!kMins) return 0;
    if constexpr (kMins && kScales == Scales::kF16) return from_half(short_at(kGroups + group));
    if constexpr (kMins && kScales == Scales::kWhole) return from_half(short_at(1)) * byte_at(4 + kGroups + group);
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

  QUERN_DEVICE static uint32_t look_up(const uint32_t (&levels)[4], uint32_t nibbles) {
    const uint32_t lower = pick_bytes(levels[0], levels[1], nibbles);
    if constexpr (kBits < 4) return lower;
    return pick_bytes(lower, pick_bytes(levels[2], levels[3], nibbles), 0x3210 | (nibbles >> 1 & 0x4444));
  }

  QUERN_DEVICE uint32_t scale_word(int index) const { return words[kLowWords + kHighBits + index]; }
  QUERN_DEVICE uint32_t short_at(int index) const { return scale_word(index / 2) >> (index % 2 * 16) & 0xFFFF; }
  // By way of kRounder, since converting an integer is slow.
  QUERN_DEVICE float byte_at(int index) const {
    const uint32_t raised = pick_bytes(scale_word(index / 4) ^ 0x80808080, kRounderBits, 0x7650 + index % 4);
    return __uint_as_float(raised) - (kRounder + 128);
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

// Four lanes decode each chunk of a token's row.
struct Lookup {
  using Args = LookupArgs;
  struct Shared {};

  template <class Piece>
  QUERN_DEVICE static Four decode(const Piece& piece, int step, int half, const uint32_t (&levels)[4]) {
    const int group = step * Piece::kStepGroups + half % Piece::kStepGroups;
    Four x = {};
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) {
      if constexpr (Piece::kFloats) {
        QUERN_UNROLL
        for (int term = 0; term < Piece::kBits / 16; ++term)
          x.at[i] += from_half(piece.halves(step, term, half, i / 2) >> (i % 2 * 16) & 0xFFFF);
      } else {
        x.at[i] = static_cast<int8_t>(piece.bytes(step, half, levels) >> (8 * i));
      }
      x.at[i] = fmaf(x.at[i], piece.scale(group), piece.min(group));
    }
    return x;
  }

  QUERN_DEVICE static void run(const Args& args, Shared& /*shared*/) {
    const int row = blockIdx.x;
    if (row >= args.batch->count) return;
    const int token = args.batch->rows[row].token;
    const uint8_t* band = args.table.data + token / kBandRows * args.table.band_bytes;
    wait_for_inputs();
    for (int chunk = warp() * (kWarpLanes / kParts) + line(); chunk * kChunkColumns < args.width;
         chunk += kBlockThreads / kParts) {
      Four x[2 * kSteps];
      with_layout(args.table.layout, [&]<class Piece>(Piece* /*kind*/) {
        Piece rows[kLaneRows];
        Piece::load(rows, Piece::Place::in(band + chunk * Piece::kChunkBytes, token % (kBandRows / kLaneRows)));
        Piece piece;
        QUERN_UNROLL
        for (int i = 0; i < Piece::kWords; ++i)
          piece.words[i] = token % kBandRows < 8 ? rows[0].words[i] : rows[kLaneRows - 1].words[i];
        QUERN_UNROLL
        for (int i = 0; i < 2 * kSteps; ++i) x[i] = decode(piece, i / 2, i % 2, args.table.levels);
      });
      QUERN_UNROLL
      for (int i = 0; i < 2 * kSteps; ++i) {
        const int column = chunk * kChunkColumns + 16 * i + 4 * part();
        store_four(row_of(args.out, row) + column, args.width - column, times(x[i], args.scale));
      }
    }
  }
};

}  // namespace quern::gpu
