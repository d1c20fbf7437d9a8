// Constants and fields that several weight formats share.
#pragma once

#include <array>
#include <cstdint>

#include "base/bits.h"
#include "base/half.h"

namespace quern::decode {

// The values that IQ4_NL's codes stand for.
inline constexpr std::array<int8_t, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                      1,    13,   25,  38,  53,  69,  89,  113};
// The values of 4-bit floats, doubled so that they are whole numbers.
inline constexpr std::array<int8_t, 16> kFp4Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

inline float half_at(const uint8_t* bytes) { return f16_to_float(read_as<uint16_t>(bytes)); }

// Field `index` of a run of fields that are `width` bits each, the first in the lowest bits.
inline int field(const uint8_t* bytes, int index, int width) {
  return bytes[index * width / 8] >> (index * width % 8) & ((1 << width) - 1);
}

// Q4_K and Q5_K squeeze eight 6-bit scales and eight 6-bit minimums into 12 bytes.
struct ScaleAndMin {
  int scale;
  int min;
};
inline ScaleAndMin k_group(const uint8_t* twelve, int group) {
  if (group < 4) return {twelve[group] & 63, twelve[group + 4] & 63};
  return {(twelve[group + 4] & 15) | (twelve[group - 4] >> 6) << 4, twelve[group + 4] >> 4 | (twelve[group] >> 6) << 4};
}

}  // namespace quern::decode
