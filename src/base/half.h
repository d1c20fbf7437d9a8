// The two 16-bit float formats, held as their bits. Narrowing rounds to nearest even, as the hardware does.
#pragma once

#include <bit>
#include <cstdint>

namespace quern {

inline float f16_to_float(uint16_t half) {
  const uint32_t sign = static_cast<uint32_t>(half & 0x8000) << 16;
  const uint32_t rest = static_cast<uint32_t>(half & 0x7FFF) << 13;
  if ((half & 0x7C00) == 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | rest);
  if ((half & 0x7C00) == 0) {
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(half & 0x3FF) * 0x1p-24F));
  }
  return std::bit_cast<float>(sign | (rest + ((127 - 15) << 23)));
}

inline uint16_t float_to_f16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t size = std::bit_cast<uint32_t>(value) & 0x7FFFFFFF;
  if (size > 0x7F800000) return sign | 0x7E00 | (size >> 13 & 0x3FF);
  if (size >= std::bit_cast<uint32_t>(65520.0F)) return sign | 0x7C00;
  if (size < std::bit_cast<uint32_t>(0x1p-14F)) {
    // Floats next to 0.5 are 2^-24 apart, like subnormal halves, so this addition does the rounding.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<uint32_t>(0.5F));
  }
  const uint32_t rounded = size + 0xFFF + (size >> 13 & 1);
  return sign | (rounded - ((127 - 15) << 23)) >> 13;
}

inline float bf16_to_float(uint16_t half) { return std::bit_cast<float>(static_cast<uint32_t>(half) << 16); }

inline uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return bits >> 16 | 0x40;
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

}  // namespace quern
