// Where packing puts the bits of codes that are 2 to 6 bits wide. A step is four consecutive weights, one in each byte
// of a word. Each byte holds as many whole codes as fit, and the bits that are left over in neighbouring words make
// further codes. For 6 bits, with a digit for each step:
//
//     word 0:  3 3 0 0 0 0 0 0      word 1:  3 3 1 1 1 1 1 1      word 2:  3 3 2 2 2 2 2 2
//
// So most steps take one mask to unpack, and a kernel reads the words in order.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

namespace quern::cpu {

// The bits of a step's codes under `mask` lie in word `word`, `shift` bits higher.
struct CodePiece {
  int word = 0;
  int shift = 0;
  uint32_t mask = 0;  // 0 if the code has fewer pieces
};

inline constexpr int kMaxCodePieces = 3;

// For each of eight steps, which take kWidth words.
template <int kWidth>
inline constexpr auto kCodePieces = [] {
  constexpr int kSteps = 8 / std::gcd(8, kWidth);  // that fill a whole number of words
  constexpr int kWords = kSteps * kWidth / 8;
  constexpr int kWhole = 8 / kWidth;
  constexpr int kLeftOver = std::max(8 % kWidth, 1);
  const auto mask = [](int first, int bits) { return (((1U << bits) - 1) << first) * 0x01010101; };
  std::array<std::array<CodePiece, kMaxCodePieces>, 8> pieces{};
  for (int step = 0; step < 8; ++step) {
    const int first_word = step / kSteps * kWords;
    const int index = step % kSteps;
    if (index < kWhole * kWords) {
      pieces[step][0] = {first_word + index / kWhole, index % kWhole * kWidth, mask(0, kWidth)};
      continue;
    }
    for (int bit = 0, piece = 0; bit < kWidth; ++piece) {
      const int at = (index - kWhole * kWords) * kWidth + bit;
      const int bits = std::min(kLeftOver - at % kLeftOver, kWidth - bit);
      pieces[step][piece] = {first_word + at / kLeftOver, kWhole * kWidth + at % kLeftOver - bit, mask(bit, bits)};
      bit += bits;
    }
  }
  return pieces;
}();

}  // namespace quern::cpu
