// Each arrangement lists where the bits of a file's words go, so that one function serves both directions. Scales come
// first, and then the codes in the order of their weights. kernels/formats.h and codebook_formats.h read the result.
#include "backends/cpu/block_layouts.h"

#include <algorithm>

#include "backends/cpu/code_pieces.h"
#include "base/error.h"

#define UNROLLED _Pragma("GCC unroll 64")

namespace quern::cpu {
namespace {

// Swaps the bits under `mask` with those `distance` higher.
FourWords swapped(FourWords word, int distance, uint32_t mask) {
  const FourWords differing = (word ^ word >> distance) & mask;
  return word ^ (differing | differing << distance);
}

// Bit pair 4s + b goes to 4b + s, and back: those of step s then have the same place in each byte.
FourWords transposed_pairs(FourWords word) { return swapped(swapped(word, 6, 0x00CC00CC), 12, 0x0000F0F0); }

// Likewise for single bits: 4s + b goes to 8b + s.
FourWords spread_bits(FourWords word) { return swapped(transposed_pairs(swapped(word, 3, 0x0A0A0A0A)), 8, 0x0000FF00); }
FourWords gather_bits(FourWords word) { return swapped(transposed_pairs(swapped(word, 8, 0x0000FF00)), 3, 0x0A0A0A0A); }

// The sign of weight 8j + 4h + b goes to bit j of half h of byte b, and back. One shift then puts eight signs beside
// the fields of a codebook entry.
FourWords transposed_signs(FourWords signs) { return swapped(swapped(signs, 7, 0x00AA00AA), 14, 0x0000CCCC); }

// Four runs of seven signs, whose eighth is their parity, and four more bits at the top. Each packed nibble is the
// exclusive or of the transposed ones up to it. So `n ^ n << 4` gives all eight signs.
FourWords pack_sevens(FourWords word) {
  FourWords signs =
      transposed_signs((word & 0x7F) | (word << 1 & 0x7F00) | (word << 2 & 0x7F0000) | (word << 3 & 0x7F000000));
  for (const int shift : {4, 8, 16}) signs ^= signs << shift;
  return (signs & 0x0FFFFFFF) | (word & 0xF0000000);
}

FourWords unpack_sevens(FourWords word) {
  const FourWords signs = transposed_signs(word ^ word << 4);
  return (signs & 0x7F) | (signs >> 1 & 0x3F80) | (signs >> 2 & 0x1FC000) | (signs >> 3 & 0xFE00000) |
         (word & 0xF0000000);
}

// Moves bits from the file's words to the packed ones, or the other way. The destination starts as zeros.
template <bool kPacks>
struct Moves {
  FourWords* file;
  FourWords* packed;

  // `mask` is as in the packed word, where the bits lie `shift` higher than in the file's.
  [[gnu::always_inline]] void bits(int file_word, int word, int shift, uint32_t mask) const {
    const auto shifted = [](FourWords bits, int by) { return by < 0 ? bits >> -by : bits << by; };
    if constexpr (kPacks) packed[word] |= shifted(file[file_word], shift) & mask;
    if constexpr (!kPacks) file[file_word] |= shifted(packed[word] & mask, -shift);
  }

  [[gnu::always_inline]] void words(int file_word, int word, int count = 1) const {
    for (int i = 0; i < count; ++i) bits(file_word + i, word + i, 0, ~0U);
  }

  // `count` bits of a step's codes from bit `first` on, which the file has from `file_bit` on in each byte. The
  // packed codes begin at word `base`.
  template <int kWidth>
  [[gnu::always_inline]] void code(int base, int step, int first, int count, int file_word, int file_bit) const {
    UNROLLED
    for (int i = 0; i < kMaxCodePieces; ++i) {
      const CodePiece piece = kCodePieces<kWidth>[step % 8][i];
      const uint32_t mask = piece.mask & (((1U << count) - 1) << first) * 0x01010101;
      if (mask != 0)
        bits(file_word, base + step / 8 * kWidth + piece.word, piece.shift + first - file_bit, mask << piece.shift);
    }
  }

  // Of 256 codes in 16 words, each run of 8 words holds 128, two bits at a time.
  template <int kWidth>
  [[gnu::always_inline]] void two_bits(int base, int step, int first, int file_word) const {
    code<kWidth>(base, step, first, 2, file_word + step / 32 * 8 + step % 8, step / 8 % 4 * 2);
  }

  using Change = FourWords(FourWords);
  [[gnu::always_inline]] void changed(int file_word, int word, Change forwards, Change backwards) const {
    if constexpr (kPacks) packed[word] = forwards(file[file_word]);
    if constexpr (!kPacks) file[file_word] = backwards(packed[word]);
  }
};

template <class Format, int kWords>
constexpr BlockLayout::Arrangement arranged() {
  static_assert(kWords <= kMaxBlockWords);
  return {[](FourWords* __restrict from, FourWords* __restrict to) {
            std::fill_n(to, kWords, FourWords{});
            Format::arrange(Moves<true>{from, to});
          },
          [](FourWords* __restrict from, FourWords* __restrict to) {
            std::fill_n(to, kWords, FourWords{});
            Format::arrange(Moves<false>{to, from});
          }};
}

// Q5_0 and Q5_1.
struct FiveBits {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    if (kPacks) move.file[0] = spread_bits(move.file[0]);
    UNROLLED
    for (int step = 0; step < 8; ++step) {
      move.template code<5>(0, step, 0, 4, 1 + step % 4, step / 4 * 4);
      move.template code<5>(0, step, 4, 1, 0, step);
    }
    if (!kPacks) move.file[0] = gather_bits(move.file[0]);
  }
};

// Q4_K and Q5_K.
template <int kWidth>
struct NibblesK {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    move.words(0, 0, 3);
    UNROLLED
    for (int step = 0; step < 64; ++step) {
      move.template code<kWidth>(3, step, 0, 4, (kWidth == 4 ? 3 : 11) + step / 16 * 8 + step % 8, step / 8 % 2 * 4);
      if (kWidth == 5) move.template code<kWidth>(3, step, 4, 1, 3 + step % 8, step / 8);
    }
  }
};

struct Q6_K {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    move.words(48, 0, 4);
    UNROLLED
    for (int step = 0; step < 64; ++step) {
      move.template code<6>(4, step, 0, 4, step / 32 * 16 + step % 16, step / 16 % 2 * 4);
      move.template two_bits<6>(4, step, 4, 32);
    }
  }
};

struct Q3_K {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    move.words(24, 0, 3);
    UNROLLED
    for (int step = 0; step < 64; ++step) {
      move.template two_bits<3>(3, step, 0, 8);
      move.template code<3>(3, step, 2, 1, step % 8, step / 8);
    }
  }
};

// Q2_K and TQ2_0.
template <int kScaleWords>
struct TwoBitsK {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    move.words(0, 0, kScaleWords);
    UNROLLED
    for (int step = 0; step < 64; ++step) move.template two_bits<2>(kScaleWords, step, 0, kScaleWords);
  }
};

// Q1_0 and Q2_0.
template <auto kForwards, auto kBackwards>
struct EachWord {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    for (int word = 0; word < 4; ++word) move.changed(word, word, kForwards, kBackwards);
  }
};

// In the rest, each part of 32 weights gets its words of index bytes, and then a word of signs.
struct IQ2_XXS {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    for (int part = 0; part < 8; ++part) {
      move.words(2 * part, 2 * part);
      move.changed(2 * part + 1, 2 * part + 1, pack_sevens, unpack_sevens);
    }
  }
};

// The indices' ninth bits go above the signs.
struct IQ2_XS {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    move.words(16, 0, 2);
    for (int part = 0; part < 8; ++part) {
      const int indices = 2 + 2 * part;
      FourWords& signs = move.packed[indices + 1];
      if (!kPacks) signs = unpack_sevens(signs);
      UNROLLED
      for (int j = 0; j < 4; ++j) {
        const int bit = j % 2 * 16;
        move.bits(2 * part + j / 2, indices, 8 * j - bit, 0xFFU << 8 * j);
        move.bits(2 * part + j / 2, indices + 1, 28 + j - (bit + 8), 1U << (28 + j));
        move.bits(2 * part + j / 2, indices + 1, 7 * j - (bit + 9), 0x7FU << 7 * j);
      }
      if (kPacks) signs = pack_sevens(signs);
    }
  }
};

struct IQ2_S {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    move.words(18, 0, 2);
    move.words(16, 2, 2);
    for (int part = 0; part < 8; ++part) {
      move.words(part, 4 + 2 * part);
      move.changed(8 + part, 5 + 2 * part, transposed_signs, transposed_signs);
    }
  }
};

struct IQ3_XXS {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    for (int part = 0; part < 8; ++part) {
      move.words(2 * part, 3 * part, 2);
      move.changed(16 + part, 3 * part + 2, pack_sevens, unpack_sevens);
    }
  }
};

struct IQ3_S {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    move.words(26, 0);
    move.words(16, 1, 2);
    for (int part = 0; part < 8; ++part) {
      move.words(2 * part, 3 + 3 * part, 2);
      move.changed(18 + part, 5 + 3 * part, transposed_signs, transposed_signs);
    }
  }
};

// IQ1_S and IQ1_M have no signs, and their eight words of index bytes go last.
template <int kOtherWords>
struct IQ1 {
  template <bool kPacks>
  [[gnu::always_inline]] static void arrange(Moves<kPacks> move) {
    move.words(8, 0, kOtherWords);
    move.words(0, kOtherWords, 8);
  }
};

template <class Format, int kWords>
constexpr BlockLayout with_words(int weights, int leading_halves, int trailing_halves) {
  return {weights, 0, leading_halves, kWords, trailing_halves, arranged<Format, kWords>()};
}

}  // namespace

BlockLayout layout_of(WeightType type) {
  switch (type) {
    case WeightType::kF32: return {16, 0, 0, 16, 0};
    case WeightType::kF16: return {16, 0, 16, 0, 0};
    case WeightType::kBF16: return {16, 0, 0, 8, 0};
    case WeightType::kQ4_0:
    case WeightType::kIQ4_NL: return {32, 0, 1, 4, 0};
    case WeightType::kQ4_1: return {32, 0, 2, 4, 0};
    case WeightType::kQ8_0: return {32, 0, 1, 8, 0};
    case WeightType::kMXFP4: return {32, 1, 0, 4, 0};
    case WeightType::kNVFP4: return {64, 0, 0, 9, 0};
    case WeightType::kIQ4_XS: return {256, 0, 2, 33, 0};
    case WeightType::kTQ1_0: return {256, 0, 0, 13, 1};
    case WeightType::kQ5_0: return with_words<FiveBits, 5>(32, 1, 0);
    case WeightType::kQ5_1: return with_words<FiveBits, 5>(32, 2, 0);
    case WeightType::kQ4_K: return with_words<NibblesK<4>, 35>(256, 2, 0);
    case WeightType::kQ5_K: return with_words<NibblesK<5>, 43>(256, 2, 0);
    case WeightType::kQ6_K: return with_words<Q6_K, 52>(256, 0, 1);
    case WeightType::kQ2_K: return with_words<TwoBitsK<4>, 20>(256, 0, 2);
    case WeightType::kQ3_K: return with_words<Q3_K, 27>(256, 0, 1);
    case WeightType::kTQ2_0: return with_words<TwoBitsK<0>, 16>(256, 0, 1);
    case WeightType::kIQ2_XXS: return with_words<IQ2_XXS, 16>(256, 1, 0);
    case WeightType::kIQ2_XS: return with_words<IQ2_XS, 18>(256, 1, 0);
    case WeightType::kIQ2_S: return with_words<IQ2_S, 20>(256, 1, 0);
    case WeightType::kIQ3_XXS: return with_words<IQ3_XXS, 24>(256, 1, 0);
    case WeightType::kIQ3_S: return with_words<IQ3_S, 27>(256, 1, 0);
    case WeightType::kIQ1_S: return with_words<IQ1<4>, 12>(256, 1, 0);
    case WeightType::kIQ1_M: return with_words<IQ1<6>, 14>(256, 0, 0);
    case WeightType::kQ1_0: return with_words<EachWord<spread_bits, gather_bits>, 4>(128, 1, 0);
    case WeightType::kQ2_0: return with_words<EachWord<transposed_pairs, transposed_pairs>, 4>(64, 1, 0);
  }
  fail("the CPU has no kernels for weights of type {}", type_info(type).name);
}

}  // namespace quern::cpu
