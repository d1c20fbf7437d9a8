#include "formats/encode.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/bits.h"
#include "base/error.h"
#include "base/half.h"
#include "formats/encode/pack.h"

namespace quern {
namespace {

constexpr float kLargestF16 = 65504;
constexpr float kLargestBf16 = 0x1.FEp127F;

// Each sweep ends where a wider or finer one stopped paying on trained weights. The narrow sweeps of Q4_0 to Q5_1
// are shorter still, since users expect those types to be quick.
template <class Grid, class Sweep>
struct Recipe {
  Grid grid;
  Sweep narrow;
  Sweep wide;
  void (*pack)(const encode::Fit& fit, int index, uint8_t* block);
};
using Signed = Recipe<encode::SignedGrid, encode::SignedSweep>;
using Offset = Recipe<encode::OffsetGrid, encode::OffsetSweep>;

constexpr Signed kQ4_0 = {{.lowest = -8}, {0.92F, 1.06F, 3}, {0.85F, 1.25F, 9, true}, encode::pack_q4_0};
constexpr Signed kQ5_0 = {{.lowest = -16}, {0.93F, 1.03F, 4}, {0.85F, 1.12F, 10, true}, encode::pack_q5_0};
constexpr Signed kIq4Nl = {{.iq4 = true}, {0.85F, 1.15F, 9, true}, {0.8F, 1.3F, 15, true}, encode::pack_q4_0};
constexpr Signed kIq4Xs = {
    {.iq4 = true, .scale_range = 32}, {0.85F, 1.15F, 11, true}, {0.8F, 1.3F, 18, true}, encode::pack_iq4_xs};
constexpr Signed kQ3_K = {
    {.group = 16, .lowest = -4, .scale_range = 32}, {0.75F, 1.25F, 12}, {0.75F, 1.6F, 16, true}, encode::pack_q3_k};
constexpr Signed kQ6_K = {
    {.group = 16, .lowest = -32, .scale_range = 128}, {0.84F, 1.02F, 19}, {0.8F, 1.06F, 26}, encode::pack_q6_k};
constexpr Offset kQ4_1 = {{.highest = 15}, {0.2F, 0.3F, 2}, {0.7F, 1, 6}, encode::pack_q4_1};
constexpr Offset kQ5_1 = {{.highest = 31}, {0.2F, 0.3F, 2}, {1, 0.8F, 6}, encode::pack_q5_1};
constexpr Offset kQ2_K = {
    {.group = 16, .highest = 3, .max_scale = 15}, {0.2F, 0.6F, 3}, {0.3F, 0.9F, 4}, encode::pack_q2_k};
constexpr Offset kQ4_K = {{.highest = 15, .max_scale = 63}, {0.7F, 0.6F, 4}, {0.8F, 1.2F, 6}, encode::pack_q4_k};
constexpr Offset kQ5_K = {{.highest = 31, .max_scale = 63}, {1, 0.6F, 5}, {1.2F, 1, 6}, encode::pack_q5_k};

void q8_0(const float* weights, uint8_t* block) {
  constexpr int kBlock = 32;
  float peak = 0;
  for (int i = 0; i < kBlock; ++i) peak = std::max(peak, std::abs(weights[i]));
  const float scale = peak / 127;
  // A scale so small that its inverse would overflow is stored as zero anyway.
  const float to_code = std::isfinite(1 / scale) ? 1 / scale : 0;
  std::array<int8_t, kBlock> codes;
  for (int i = 0; i < kBlock; ++i) {
    // The same as std::round, which is a library call on baseline x86.
    const float place = weights[i] * to_code;
    codes[i] = static_cast<int>(place + std::copysign(0x1.FFFFFEp-2F, place));
  }
  write_as(block, float_to_f16(scale));
  write_as(block + 2, codes);
}

}  // namespace

float largest_weight(WeightType type) {
  switch (type) {
    case WeightType::kF32: return std::numeric_limits<float>::max();
    case WeightType::kBF16: return kLargestBf16;
    case WeightType::kQ8_0: return kLargestF16 * 127;
    case WeightType::kQ4_0: return kLargestF16 * 8;
    default: return kLargestF16;
  }
}

void encode_weights(WeightType type, std::span<const float> weights, uint8_t* out, const EncodeHints& hints) {
  const TypeInfo& info = type_info(type);
  const auto each_block = [&](auto encode) {
    const int step = info.block_weights;
    const int bytes = info.block_bytes;
    uint8_t* to = out;
    for (size_t at = 0; at < weights.size(); at += step, to += bytes) encode(&weights[at], to);
  };
  const auto each_super_block = [&](const auto& recipe) {
    for (size_t at = 0; at < weights.size(); at += encode::kSuperBlock) {
      const auto super_block = weights.subspan(at, std::min<size_t>(encode::kSuperBlock, weights.size() - at));
      const float* costs = hints.costs.empty() ? nullptr : &hints.costs[at];
      const encode::Fit fit = search(recipe.grid, hints.wide ? recipe.wide : recipe.narrow, super_block, costs);
      for (int block = 0; block < std::ssize(super_block) / info.block_weights; ++block, out += info.block_bytes) {
        recipe.pack(fit, block, out);
      }
    }
  };
  switch (type) {
    case WeightType::kF32: return each_block([](const float* in, uint8_t* to) { write_as(to, *in); });
    case WeightType::kF16: return each_block([](const float* in, uint8_t* to) { write_as(to, float_to_f16(*in)); });
    case WeightType::kBF16: return each_block([](const float* in, uint8_t* to) { write_as(to, float_to_bf16(*in)); });
    case WeightType::kQ8_0: return each_block(q8_0);
    case WeightType::kQ4_0: return each_super_block(kQ4_0);
    case WeightType::kQ4_1: return each_super_block(kQ4_1);
    case WeightType::kQ5_0: return each_super_block(kQ5_0);
    case WeightType::kQ5_1: return each_super_block(kQ5_1);
    case WeightType::kQ2_K: return each_super_block(kQ2_K);
    case WeightType::kQ3_K: return each_super_block(kQ3_K);
    case WeightType::kQ4_K: return each_super_block(kQ4_K);
    case WeightType::kQ5_K: return each_super_block(kQ5_K);
    case WeightType::kQ6_K: return each_super_block(kQ6_K);
    case WeightType::kIQ4_NL: return each_super_block(kIq4Nl);
    case WeightType::kIQ4_XS: return each_super_block(kIq4Xs);
    default: fail("weights cannot be stored as {}", info.name);
  }
}

}  // namespace quern
