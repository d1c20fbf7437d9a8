// The formats whose codes pick runs of weights from a codebook. Each has 256 weights in a block.
#include <bit>

#include "formats/codebooks.h"
#include "formats/decode.h"
#include "formats/parts.h"

namespace quern::decode {
namespace {

// The eighth sign makes the number of negative ones even.
uint32_t eight_signs(uint32_t seven) { return (seven & 127) | (std::popcount(seven & 127) & 1) << 7; }

// Sets the weights from `first` on. A group's scale is the odd number 2 * `scale` + 1.
template <size_t kLevels>
void put_entry(uint16_t entry, const std::array<int8_t, kLevels>& levels, uint32_t signs, int scale, int first,
               Parts& out) {
  constexpr int kBits = kLevels > 4 ? 4 : 2;
  out.group_scales[first / Parts::kGroup] = 2 * scale + 1;
  for (int i = 0; i < 16 / kBits; ++i)
    out.codes[first + i] = levels[entry >> (kBits * i) & ((1 << kBits) - 1)] * ((signs >> i & 1) != 0 ? -1 : 1);
}

// The IQ1 formats move a whole entry by an eighth, so their codes count eighths.
void put_shifted_entry(int index, bool down, int scale, int first, Parts& out) {
  out.group_scales[first / Parts::kGroup] = 2 * scale + 1;
  for (int i = 0; i < 8; ++i)
    out.codes[first + i] = 8 * kIq1Levels[kIq1Codebook[index] >> (2 * i) & 3] + (down ? -1 : 1);
}

}  // namespace

// scale; for each 32 weights: 4 indices, then a word of 4 x 7 signs and a 4-bit scale
void iq2_xxs(const uint8_t* block, Parts& out) {
  out.scale = half_at(block) / 8;
  for (int i = 0; i < 32; ++i) {
    const uint8_t* group = block + 2 + i / 4 * 8;
    const auto word = read_as<uint32_t>(group + 4);
    put_entry(kIq2XxsCodebook[group[i % 4]], kIq2Levels, eight_signs(word >> (i % 4 * 7)), word >> 28, 8 * i, out);
  }
}

// scale; 32 x (9-bit index, 7 signs); 16 4-bit scales
void iq2_xs(const uint8_t* block, Parts& out) {
  out.scale = half_at(block) / 8;
  for (int i = 0; i < 32; ++i) {
    const auto code = read_as<uint16_t>(block + 2 + 2 * i);
    put_entry(kIq2XsCodebook[code & 511], kIq2Levels, eight_signs(code >> 9), field(block + 66, i / 2, 4), 8 * i, out);
  }
}

// scale; 32 low bytes of indices; 32 bytes of signs; the indices' top 2 bits; 16 4-bit scales
void iq2_s(const uint8_t* block, Parts& out) {
  out.scale = half_at(block) / 8;
  for (int i = 0; i < 32; ++i) {
    put_entry(kIq2SCodebook[block[2 + i] | field(block + 66, i, 2) << 8], kIq2Levels, block[34 + i],
              field(block + 74, i / 2, 4), 8 * i, out);
  }
}

// scale; 64 indices; for each 32 weights a word of 4 x 7 signs and a 4-bit scale
void iq3_xxs(const uint8_t* block, Parts& out) {
  out.scale = half_at(block) / 4;
  for (int i = 0; i < 64; ++i) {
    const auto word = read_as<uint32_t>(block + 66 + i / 8 * 4);
    put_entry(kIq3XxsCodebook[block[2 + i]], kIq3XxsLevels, eight_signs(word >> (i / 2 % 4 * 7)) >> (i % 2 * 4),
              word >> 28, 4 * i, out);
  }
}

// scale; 64 low bytes of indices; their top bits; 32 bytes of signs; 8 4-bit scales
void iq3_s(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  for (int i = 0; i < 64; ++i) {
    put_entry(kIq3SCodebook[block[2 + i] | field(block + 66, i, 1) << 8], kIq3SLevels, field(block + 74, i, 4),
              field(block + 106, i / 8, 4), 4 * i, out);
  }
}

// scale; 32 low bytes of indices; for each 32 weights 16 bits: 4 x the top 3 of an index, a 3-bit scale, the direction
void iq1_s(const uint8_t* block, Parts& out) {
  out.scale = half_at(block) / 8;
  for (int i = 0; i < 32; ++i) {
    const auto more = read_as<uint16_t>(block + 34 + i / 4 * 2);
    put_shifted_entry(block[2 + i] | (more >> (i % 4 * 3) & 7) << 8, more >> 15 != 0, more >> 12 & 7, 8 * i, out);
  }
}

// 32 low bytes of indices; 32 x (the top 3 bits, the direction); 4 x 16 bits: four 3-bit scales and a quarter of the
// scale
void iq1_m(const uint8_t* block, Parts& out) {
  const auto scales = read_as<std::array<uint16_t, 4>>(block + 48);
  out.scale = f16_to_float(scales[0] >> 12 | scales[1] >> 12 << 4 | scales[2] >> 12 << 8 | scales[3] >> 12 << 12) / 8;
  for (int i = 0; i < 32; ++i) {
    const int more = field(block + 32, i, 4);
    put_shifted_entry(block[i] | (more & 7) << 8, more >= 8, scales[i / 8] >> (i / 2 % 4 * 3) & 7, 8 * i, out);
  }
}

}  // namespace quern::decode
