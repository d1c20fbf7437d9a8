// The inverse of decode.h, for the types that need no search for their scales.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "formats/weight_type.h"

namespace quern {

inline constexpr std::array kEncodableTypes = {WeightType::kF32, WeightType::kF16, WeightType::kBF16, WeightType::kQ8_0,
                                               WeightType::kQ4_0};

// The greatest magnitude that `type` is sure to hold without turning it, or its block's scale, into infinity.
float largest_weight(WeightType type);

// Stores finite `weights`, a whole number of blocks, in `type_info(type).bytes(weights.size())` bytes. They are the
// bytes that llama.cpp's converter writes.
void encode_weights(WeightType type, std::span<const float> weights, uint8_t* out);

}  // namespace quern
