#include "formats/parts.h"

#include <cmath>
#include <utility>

#include "formats/decode.h"

namespace quern::decode {
namespace {

// Of 256 codes in 64 bytes, each run of 32 bytes holds 128, two bits at a time.
int two_bits(const uint8_t* bytes, int i) { return bytes[i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2) & 3; }

// Of 32 codes in 16 bytes, byte j holds code j in its low half and code j + 16 in its high half.
int nibble(const uint8_t* bytes, int i) { return bytes[i % 16] >> (i / 16 * 4) & 15; }

// The same, preceded by a 32-bit word that holds each code's fifth bit.
int five_bits(const uint8_t* bytes, int i) { return nibble(bytes + 4, i) | (read_as<uint32_t>(bytes) >> i & 1) << 4; }

// scale, min scale, 12 bytes of group scales, [32 bytes of fifth bits,] 128 bytes of nibbles
void k_block_with_mins(const uint8_t* block, const uint8_t* fifth_bits, const uint8_t* nibbles, Parts& out) {
  out.scale = half_at(block);
  out.min_scale = -half_at(block + 2);
  for (int group = 0; group < 8; ++group) {
    const auto [scale, min] = k_group(block + 4, group);
    out.group_scales[2 * group] = out.group_scales[2 * group + 1] = scale;
    out.group_mins[2 * group] = out.group_mins[2 * group + 1] = min;
    for (int i = 0; i < 32; ++i) {
      const int fifth = fifth_bits != nullptr ? fifth_bits[i] >> group & 1 : 0;
      out.codes[group * 32 + i] = (nibbles[group / 2 * 32 + i] >> (group % 2 * 4) & 15) | fifth << 4;
    }
  }
}

}  // namespace

void q4_0(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  for (int i = 0; i < 32; ++i) out.codes[i] = nibble(block + 2, i) - 8;
}

void q4_1(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  out.min_scale = half_at(block + 2);
  for (int i = 0; i < 32; ++i) out.codes[i] = nibble(block + 4, i);
}

void q5_0(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  for (int i = 0; i < 32; ++i) out.codes[i] = five_bits(block + 2, i) - 16;
}

void q5_1(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  out.min_scale = half_at(block + 2);
  for (int i = 0; i < 32; ++i) out.codes[i] = five_bits(block + 4, i);
}

void q8_0(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  std::memcpy(out.codes, block + 2, 32);
}

void q4_k(const uint8_t* block, Parts& out) { k_block_with_mins(block, nullptr, block + 16, out); }
void q5_k(const uint8_t* block, Parts& out) { k_block_with_mins(block, block + 16, block + 48, out); }

// 128 bytes of nibbles, 64 bytes of top bit pairs, 16 signed group scales, scale
void q6_k(const uint8_t* block, Parts& out) {
  out.scale = half_at(block + 208);
  for (int group = 0; group < 16; ++group) out.group_scales[group] = (block[192 + group] ^ 128) - 128;
  for (int i = 0; i < 256; ++i) {
    const int half = i / 128;
    const int quarter = i / 32 % 4;
    const int low = block[half * 64 + quarter % 2 * 32 + i % 32] >> (quarter / 2 * 4) & 15;
    out.codes[i] = (low | two_bits(block + 128, i) << 4) - 32;
  }
}

void iq4_nl(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  for (int i = 0; i < 32; ++i) out.codes[i] = kIq4Levels[nibble(block + 2, i)];
}

void mxfp4(const uint8_t* block, Parts& out) {
  out.scale = std::ldexp(1.0F, block[0] - 128);  // 2^(byte - 127), halved to undo the doubled levels
  for (int i = 0; i < 32; ++i) out.codes[i] = kFp4Levels[nibble(block + 1, i)];
}

// 16 x (4-bit scale, 4-bit min), 64 bytes of codes, scale, min scale
void q2_k(const uint8_t* block, Parts& out) {
  out.scale = half_at(block + 80);
  out.min_scale = -half_at(block + 82);
  for (int group = 0; group < 16; ++group) {
    out.group_scales[group] = block[group] & 15;
    out.group_mins[group] = block[group] >> 4;
  }
  for (int i = 0; i < 256; ++i) out.codes[i] = two_bits(block + 16, i);
}

// 32 bytes of third bits, 64 bytes of codes, the low 4 and then the top 2 bits of 16 group scales, scale
void q3_k(const uint8_t* block, Parts& out) {
  out.scale = half_at(block + 108);
  for (int group = 0; group < 16; ++group) {
    const int low = block[96 + group % 8] >> (group / 8 * 4) & 15;
    const int high = block[104 + group % 4] >> (group / 4 * 2) & 3;
    out.group_scales[group] = (low | high << 4) - 32;
  }
  for (int i = 0; i < 256; ++i) out.codes[i] = (two_bits(block + 32, i) | (block[i % 32] >> (i / 32) & 1) << 2) - 4;
}

// scale, the top 2 and then the low 4 bits of 8 group scales, 8 x 16 bytes of nibbles
void iq4_xs(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  for (int group = 0; group < 16; ++group)
    out.group_scales[group] = (field(block + 4, group / 2, 4) | field(block + 2, group / 2, 2) << 4) - 32;
  for (int i = 0; i < 256; ++i) out.codes[i] = kIq4Levels[nibble(block + 8 + i / 32 * 16, i % 32)];
}

// Runs of 32, 16 and 4 bytes with 5, 5 and 4 ternary digits in each byte, as a fraction of 256; then the scale.
void tq1_0(const uint8_t* block, Parts& out) {
  out.scale = half_at(block + 52);
  int8_t* code = out.codes;
  for (const auto& [bytes, digits] : {std::pair{32, 5}, {16, 5}, {4, 4}}) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      for (int i = 0; i < bytes; ++i) *code++ = ((block[i] * power & 255) * 3 >> 8) - 1;
    }
    block += bytes;
  }
}

void tq2_0(const uint8_t* block, Parts& out) {
  out.scale = half_at(block + 64);
  for (int i = 0; i < 256; ++i) out.codes[i] = two_bits(block, i) - 1;
}

// 4 scales as 8-bit floats without a sign, then 4 x 8 bytes: byte j holds codes j and j + 8
void nvfp4(const uint8_t* block, Parts& out) {
  out.scale = 0x1p-10F;  // half the smallest scale, to undo the doubled levels
  for (int group = 0; group < 4; ++group) {
    const int byte = block[group] == 0x7F ? 0 : block[group];
    const int exponent = byte >> 3 & 15;
    out.group_scales[group] = exponent == 0 ? byte & 7 : (8 + (byte & 7)) << (exponent - 1);
  }
  for (int i = 0; i < 64; ++i) out.codes[i] = kFp4Levels[block[4 + i / 16 * 8 + i % 8] >> (i / 8 % 2 * 4) & 15];
}

void q1_0(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  for (int i = 0; i < 128; ++i) out.codes[i] = 2 * field(block + 2, i, 1) - 1;
}

void q2_0(const uint8_t* block, Parts& out) {
  out.scale = half_at(block);
  for (int i = 0; i < 64; ++i) out.codes[i] = field(block + 2, i, 2) - 1;
}

}  // namespace quern::decode
