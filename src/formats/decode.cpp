#include "formats/decode.h"

#include <cmath>

#include "base/bits.h"
#include "base/half.h"

namespace quern::decode {
namespace {

float half_at(const uint8_t* bytes) { return f16_to_float(read_as<uint16_t>(bytes)); }

// Of 32 codes in 16 bytes, byte j holds code j in its low half and code j + 16 in its high half.
int nibble(const uint8_t* bytes, int i) { return bytes[i % 16] >> (i / 16 * 4) & 15; }

// The same, preceded by a 32-bit word that holds each code's fifth bit.
int five_bits(const uint8_t* bytes, int i) { return nibble(bytes + 4, i) | (read_as<uint32_t>(bytes) >> i & 1) << 4; }

// scale, min scale, 12 bytes of group scales, [32 bytes of fifth bits,] 128 bytes of nibbles
void k_block_with_mins(const uint8_t* block, const uint8_t* fifth_bits, const uint8_t* nibbles, float* out) {
  for (int group = 0; group < 8; ++group) {
    const auto [scale, min] = k_group(block + 4, group);
    for (int i = 0; i < 32; ++i) {
      int code = nibbles[group / 2 * 32 + i] >> (group % 2 * 4) & 15;
      if (fifth_bits != nullptr) code |= (fifth_bits[i] >> group & 1) << 4;
      out[group * 32 + i] = half_at(block) * scale * code - half_at(block + 2) * min;
    }
  }
}

}  // namespace

void f32(const uint8_t* block, float* out) { *out = read_as<float>(block); }
void f16(const uint8_t* block, float* out) { *out = half_at(block); }
void bf16(const uint8_t* block, float* out) { *out = bf16_to_float(read_as<uint16_t>(block)); }

void q4_0(const uint8_t* block, float* out) {
  for (int i = 0; i < 32; ++i) out[i] = half_at(block) * (nibble(block + 2, i) - 8);
}

void q4_1(const uint8_t* block, float* out) {
  for (int i = 0; i < 32; ++i) out[i] = half_at(block) * nibble(block + 4, i) + half_at(block + 2);
}

void q5_0(const uint8_t* block, float* out) {
  for (int i = 0; i < 32; ++i) out[i] = half_at(block) * (five_bits(block + 2, i) - 16);
}

void q5_1(const uint8_t* block, float* out) {
  for (int i = 0; i < 32; ++i) out[i] = half_at(block) * five_bits(block + 4, i) + half_at(block + 2);
}

void q8_0(const uint8_t* block, float* out) {
  for (int i = 0; i < 32; ++i) out[i] = half_at(block) * static_cast<int8_t>(block[2 + i]);
}

void q4_k(const uint8_t* block, float* out) { k_block_with_mins(block, nullptr, block + 16, out); }
void q5_k(const uint8_t* block, float* out) { k_block_with_mins(block, block + 16, block + 48, out); }

// 128 bytes of nibbles, 64 bytes of top bit pairs, 16 signed group scales, scale
void q6_k(const uint8_t* block, float* out) {
  for (int i = 0; i < 256; ++i) {
    const int half = i / 128;
    const int quarter = i / 32 % 4;
    const int low = block[half * 64 + quarter % 2 * 32 + i % 32] >> (quarter / 2 * 4) & 15;
    const int high = block[128 + half * 32 + i % 32] >> (quarter * 2) & 3;
    out[i] = half_at(block + 208) * static_cast<int8_t>(block[192 + i / 16]) * ((low | high << 4) - 32);
  }
}

void iq4_nl(const uint8_t* block, float* out) {
  for (int i = 0; i < 32; ++i) out[i] = half_at(block) * kIq4Levels[nibble(block + 2, i)];
}

void mxfp4(const uint8_t* block, float* out) {
  const float scale = std::ldexp(1.0F, block[0] - 128);  // 2^(byte - 127), halved to undo the doubled levels
  for (int i = 0; i < 32; ++i) out[i] = scale * kFp4Levels[nibble(block + 1, i)];
}

}  // namespace quern::decode
