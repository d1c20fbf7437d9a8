// Gets codebook entries for kLanes rows. An entry comes as a word with the field of weight b in the low half of byte b,
// and that of weight b + 4, if there is one, in the high half.
#pragma once

#include "backends/cpu/kernels/formats.h"

// AVX-512 permutes 16-bit entries in registers. The other ISAs load words, in about half the time of AMD's gathers.
// So does AVX-512 without VNNI for IQ1's 2,048 entries: that ISA is Skylake, whose permutations are slow.
template <const auto& kCodebook>
constexpr bool kPermutesEntries = kLanes == 16 && (kFourByteDot || kCodebook.size() < 2048);

// A codebook as words. With kFolded, entries of four weights from 256 on are in the high halves of the first 256.
template <const auto& kCodebook, int kBits, bool kFolded = false>
constexpr auto kWords = [] {
  std::array<uint32_t, kFolded ? 256 : kCodebook.size()> words{};
  for (size_t entry = 0; entry < kCodebook.size(); ++entry) {
    for (int i = 0; i < 16 / kBits; ++i) {
      const uint32_t field = kCodebook[entry] >> (kBits * i) & ((1 << kBits) - 1);
      words[entry % words.size()] |= field << (i % 4 * 8 + (i / 4 + entry / words.size()) * 4);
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

// Each lane has a word of indices, and out[j] gets the entries of the j-th. A broadcast is a plain load, any pipe can
// blend, and the integer pipes are free to take the word apart.
template <int kIndexBits, uint32_t kMask = (1 << kIndexBits) - 1>
QUERN_INLINE void load_entries(const uint32_t* words, const uint8_t* indices, Words* out) {
  constexpr int kCount = 32 / kIndexBits;
  Ints entries[kCount] = {};
  QUERN_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    auto word = load<uint32_t>(indices + 4 * lane);
    asm("" : "+r"(word));  // or each index is loaded alone
    QUERN_UNROLL
    for (int j = 0; j < kCount; ++j) {
      Ints entry = splat_word(words + (word >> (kIndexBits * j) & kMask));
      settle(entry);  // or it is inserted with a shuffle
      if (lane > 0) entry = lane_numbers() == lane ? entry : entries[j];
      settle(entry);
      entries[j] = entry;
    }
  }
  QUERN_UNROLL
  for (int j = 0; j < kCount; ++j) out[j] = bits_as<Words>(entries[j]);
}

// Looks up the two 16-bit indices in each lane.
template <const auto& kCodebook, int kBits>
QUERN_INLINE void two_entries(Words indices, Words& first, Words& second) {
  if constexpr (kPermutesEntries<kCodebook>) {
    const Words entries = look_up_pairs(kShorts<kCodebook, kBits>, indices);
    first = word_of<kBits>(entries & 0xFFFF);
    second = word_of<kBits>(entries >> 16);
  } else {
    uint8_t stored[sizeof indices];
    store(stored, indices);
    asm("" : "+m"(stored));  // loading a lane is cheaper than extracting it
    Words entries[2];
    load_entries<16>(kWords<kCodebook, kBits>.data(), stored, entries);
    first = entries[0];
    second = entries[1];
  }
}

// The same for indices in the low bits of the two halves at `offset`.
template <const auto& kCodebook, int kBits>
QUERN_INLINE void two_entries(Fields fields, int offset, Words* entries) {
  constexpr uint32_t kMask = kCodebook.size() - 1;
  if constexpr (kPermutesEntries<kCodebook>) {
    two_entries<kCodebook, kBits>(fields.word(offset) & kMask * 0x10001, entries[0], entries[1]);
  } else {
    load_entries<16, kMask>(kWords<kCodebook, kBits>.data(), fields.at(offset, 4), entries);
  }
}

// Four entries whose indices have their low bytes at `offset`, and their other bits in `high`, kStride bits apart.
template <const auto& kCodebook, int kBits, int kStride = 0>
QUERN_INLINE void four_entries(Fields fields, int offset, Words high, Words* entries) {
  if constexpr (!kPermutesEntries<kCodebook> && kCodebook.size() <= 512) {
    load_entries<8>(kWords<kCodebook, kBits, true>.data(), fields.at(offset, 4), entries);
    if constexpr (kCodebook.size() == 256) return;
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) entries[i] = entries[i] >> (high << 2 >> (i * kStride) & 4) & 0x07070707;
  } else {
    constexpr uint32_t kMask = kCodebook.size() - 256;
    Words bytes = fields.word(offset);
    QUERN_UNROLL
    for (int i = 0; i < 2; ++i, bytes >>= 8, high >>= kStride) {
      two_entries<kCodebook, kBits>(
          (bytes & 0x00FF00FF) | (high << 8 & kMask) | (high << (24 - 2 * kStride) & kMask << 16), entries[i],
          entries[i + 2]);
    }
  }
}
