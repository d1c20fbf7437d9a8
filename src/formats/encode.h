// The inverse of `decode_weights`.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "formats/weight_type.h"

namespace quern {

inline constexpr std::array kEncodableTypes = {
    WeightType::kF32,  WeightType::kF16,  WeightType::kBF16, WeightType::kQ8_0,   WeightType::kQ4_0,
    WeightType::kQ4_1, WeightType::kQ5_0, WeightType::kQ5_1, WeightType::kQ2_K,   WeightType::kQ3_K,
    WeightType::kQ4_K, WeightType::kQ5_K, WeightType::kQ6_K, WeightType::kIQ4_NL, WeightType::kIQ4_XS};

// The greatest magnitude that `type` is sure to hold without turning it, or its block's scale, into infinity.
float largest_weight(WeightType type);

// Steers the search for scales, as an importance matrix does in llama.cpp.
struct EncodeHints {
  // For each weight, what its squared error costs: more than 0 and at most 1. If empty, all cost the same.
  std::span<const float> costs;
  // Also try scales that clip large weights hard. It takes longer, and pays when the costs are very uneven.
  bool wide = false;
};

// Stores `weights`, a whole number of blocks and none beyond `largest_weight`, in
// `type_info(type).bytes(weights.size())` bytes. The bytes are the same on every CPU.
// The float types and Q8_0 need no search, and are rounded as llama.cpp rounds them.
void encode_weights(WeightType type, std::span<const float> weights, uint8_t* out, const EncodeHints& hints = {});

}  // namespace quern
