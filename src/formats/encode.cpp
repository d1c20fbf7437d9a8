#include "formats/encode.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/bits.h"
#include "base/error.h"
#include "base/half.h"

namespace quern {
namespace {

constexpr int kBlock = 32;
constexpr float kLargestF16 = 65504;
constexpr float kLargestBf16 = 0x1.FEp127F;

// The first weight of the greatest magnitude, with its sign.
float peak(const float* weights) {
  return *std::max_element(weights, weights + kBlock, [](float a, float b) { return std::abs(a) < std::abs(b); });
}

// A scale so small that its inverse would overflow is stored as zero anyway.
float inverse(float scale) { return std::isfinite(1 / scale) ? 1 / scale : 0; }

void q8_0(const float* weights, uint8_t* block) {
  const float scale = std::abs(peak(weights)) / 127;
  const float to_code = inverse(scale);
  write_as(block, float_to_f16(scale));
  for (int i = 0; i < kBlock; ++i) block[2 + i] = static_cast<int8_t>(std::round(weights[i] * to_code));
}

// The scale takes the sign that sends the peak to -8, the one level with no positive twin.
void q4_0(const float* weights, uint8_t* block) {
  const float scale = peak(weights) / -8;
  const float to_code = inverse(scale);
  const auto code = [&](int i) { return std::min(15, static_cast<int>(weights[i] * to_code + 8.5F)); };
  write_as(block, float_to_f16(scale));
  for (int i = 0; i < kBlock / 2; ++i) block[2 + i] = code(i) | code(i + kBlock / 2) << 4;
}

}  // namespace

float largest_weight(WeightType type) {
  switch (type) {
    case WeightType::kF16: return kLargestF16;
    case WeightType::kBF16: return kLargestBf16;
    case WeightType::kQ8_0: return kLargestF16 * 127;
    case WeightType::kQ4_0: return kLargestF16 * 8;
    default: return std::numeric_limits<float>::max();
  }
}

void encode_weights(WeightType type, std::span<const float> weights, uint8_t* out) {
  const TypeInfo& info = type_info(type);
  const auto each_block = [&](auto encode) {
    for (size_t at = 0; at < weights.size(); at += info.block_weights, out += info.block_bytes)
      encode(&weights[at], out);
  };
  switch (type) {
    case WeightType::kF32: return each_block([](const float* in, uint8_t* to) { write_as(to, *in); });
    case WeightType::kF16: return each_block([](const float* in, uint8_t* to) { write_as(to, float_to_f16(*in)); });
    case WeightType::kBF16: return each_block([](const float* in, uint8_t* to) { write_as(to, float_to_bf16(*in)); });
    case WeightType::kQ8_0: return each_block(q8_0);
    case WeightType::kQ4_0: return each_block(q4_0);
    default: fail("weights cannot be stored as {}", info.name);
  }
}

}  // namespace quern
