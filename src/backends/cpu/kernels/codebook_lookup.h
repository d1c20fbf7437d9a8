// Gets codebook entries for kLanes rows. An entry comes as a word with the field of weight b in the low half of byte b,
// and that of weight b + 4, if there is one, in the high half.
#pragma once

#include "backends/cpu/kernels/formats.h"

using EightSteps = Words[8];

// AVX-512 permutes the 16-bit entries of a small codebook in registers. Otherwise words are loaded, in about half the
// time of AMD's gathers.
template <const auto& kCodebook>
constexpr bool kPermutesEntries = kLanes == 16 && kCodebook.size() <= 512;

// A codebook as words.
template <const auto& kCodebook, int kBits>
constexpr auto kWords = [] {
  std::array<uint32_t, kCodebook.size()> words{};
  for (size_t entry = 0; entry < kCodebook.size(); ++entry) {
    for (int i = 0; i < 16 / kBits; ++i) {
      const uint32_t field = kCodebook[entry] >> (kBits * i) & ((1 << kBits) - 1);
      words[entry] |= field << (i % 4 * 8 + i / 4 * 4);
    }
  }
  return words;
}();

// The same in 16 bits: a word's upper fields move down into the gaps between its lower ones.
template <int kBits>
constexpr int kShortShift = 16 - kBits;

template <const auto& kCodebook, int kBits>
constexpr auto kShorts = [] {
  std::array<uint16_t, kCodebook.size()> shorts{};
  for (size_t entry = 0; entry < shorts.size(); ++entry)
    shorts[entry] = kWords<kCodebook, kBits>[entry] | kWords<kCodebook, kBits>[entry] >> kShortShift<kBits>;
  return shorts;
}();

template <int kBits>
QUERN_INLINE Words word_of(Words entry) {
  return (entry | entry << kShortShift<kBits>)&(kBits == 2 ? 0x33333333 : 0x07070707);
}

// Zen 4 takes twice as long to broadcast and blend 16 lanes as 8, so such a vector is filled in halves.
constexpr int kBlendLanes = std::min(kLanes, 8);
using Blend = int32_t __attribute__((vector_size(kBlendLanes * 4)));

template <int... kLane>
QUERN_INLINE Words joined(const Blend (&parts)[kLanes / kBlendLanes], std::integer_sequence<int, kLane...> /*lanes*/) {
  return bits_as<Words>(__builtin_shufflevector(parts[0], parts[kLanes / kBlendLanes - 1], kLane...));
}

// Each lane has a word of indices, and out[j * stride] gets the entries of the j-th. A broadcast is a plain load, any
// pipe can blend, and the integer pipes are free to take the word apart.
template <int kIndexBits>
QUERN_INLINE void load_entries(const uint32_t* words, const uint8_t* indices, Words* out, int stride) {
  constexpr int kCount = 32 / kIndexBits;
  const Ints numbers = lane_numbers();
  Blend entries[kCount][kLanes / kBlendLanes] = {};
  QUERN_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    auto word = load<uint32_t>(indices + 4 * lane);
    asm("" : "+r"(word));  // or each index is loaded alone
    QUERN_UNROLL
    for (int j = 0; j < kCount; ++j) {
      Blend& part = entries[j][lane / kBlendLanes];
      Blend entry = Blend{} + load<int32_t>(words + (word >> (kIndexBits * j) & ((1 << kIndexBits) - 1)));
      settle(entry);  // or it is inserted with a shuffle
      if (lane % kBlendLanes > 0) entry = load<Blend>(&numbers) == lane % kBlendLanes ? entry : part;
      settle(entry);
      part = entry;
    }
  }
  QUERN_UNROLL
  for (int j = 0; j < kCount; ++j) out[j * stride] = joined(entries[j], std::make_integer_sequence<int, kLanes>());
}

// Four indices: their low bytes are the word at `offset`, and their other bits lie in `high`, `stride` bits apart.
struct FourIndices {
  int offset;
  Words high{};
  int stride = 0;
};

// The entries of one block. Format::indices(fields, i) gives its i-th four indices into Format::kCodebook, whose fields
// have Format::kFieldBits bits.
template <class Format>
class Lookups {
 public:
  // Long indices are all put together first. Reading one back just after it was stored would stall each lookup.
  QUERN_INLINE explicit Lookups(Fields fields) : fields_(fields) {
    if constexpr (kStoresIndices) {
      QUERN_UNROLL
      for (int i = 0; i < 8 * kFours; ++i) {
        stored_[i][0] = two_indices(i, 0);
        stored_[i][1] = two_indices(i, 1);
      }
      asm("" : "+m"(stored_));  // loading a lane is cheaper than extracting it
    }
  }

  // For each step of a part at which an entry begins.
  QUERN_INLINE void entries(int part, EightSteps& out) const {
    constexpr int kSteps = 2 / kFours;  // of an entry
    QUERN_UNROLL
    for (int i = 0; i < kFours; ++i) {
      const int four = part * kFours + i;
      if constexpr (!kPermutes && !kStoresIndices) {
        load_entries<8>(kWords<Format::kCodebook, kBits>.data(), fields_.at(Format::indices(fields_, four).offset, 4),
                        out + 4 * i, kSteps);
      } else {
        two_entries(four, 0, out + 4 * i, 2 * kSteps);
        two_entries(four, 1, out + 4 * i + kSteps, 2 * kSteps);
      }
    }
  }

 private:
  static constexpr int kBits = Format::kFieldBits;
  static constexpr int kFours = kBits / 2;  // in a part
  static constexpr bool kPermutes = kPermutesEntries<Format::kCodebook>;
  static constexpr bool kStoresIndices = !kPermutes && Format::kCodebook.size() > 256;

  // Indices `first` and `first` + 2 of a four, in the halves of each lane.
  QUERN_INLINE Words two_indices(int four, int first) const {
    constexpr uint32_t kMask = Format::kCodebook.size() - 256;
    const FourIndices indices = Format::indices(fields_, four);
    const Words high = indices.high >> (first * indices.stride);
    return (fields_.word(indices.offset) >> (8 * first) & 0x00FF00FF) | (high << 8 & kMask) |
           (high << (24 - 2 * indices.stride) & kMask << 16);
  }

  QUERN_INLINE void two_entries(int four, int first, Words* out, int stride) const {
    if constexpr (kPermutes) {
      const Words entries = look_up_pairs(kShorts<Format::kCodebook, kBits>, two_indices(four, first));
      out[0] = word_of<kBits>(entries & 0xFFFF);
      out[stride] = word_of<kBits>(entries >> 16);
    } else {
      load_entries<16>(kWords<Format::kCodebook, kBits>.data(), reinterpret_cast<const uint8_t*>(&stored_[four][first]),
                       out, stride);
    }
  }

  Fields fields_;
  Words stored_[8 * kFours][2];
};
