#include "formats/weight_type.h"

#include <algorithm>

#include "base/error.h"
#include "formats/decode.h"

namespace quern {
namespace {

constexpr TypeInfo size_only(uint32_t id, std::string_view name, int block_weights, int block_bytes) {
  return {static_cast<WeightType>(id), name, block_weights, block_bytes, nullptr};
}

constexpr TypeInfo kTypes[] = {
    {WeightType::kF32, "F32", 1, 4, decode::f32},
    {WeightType::kF16, "F16", 1, 2, decode::f16},
    {WeightType::kBF16, "BF16", 1, 2, decode::bf16},
    {WeightType::kQ4_0, "Q4_0", 32, 18, decode::q4_0},
    {WeightType::kQ4_1, "Q4_1", 32, 20, decode::q4_1},
    {WeightType::kQ5_0, "Q5_0", 32, 22, decode::q5_0},
    {WeightType::kQ5_1, "Q5_1", 32, 24, decode::q5_1},
    {WeightType::kQ8_0, "Q8_0", 32, 34, decode::q8_0},
    {WeightType::kQ4_K, "Q4_K", 256, 144, decode::q4_k},
    {WeightType::kQ5_K, "Q5_K", 256, 176, decode::q5_k},
    {WeightType::kQ6_K, "Q6_K", 256, 210, decode::q6_k},
    {WeightType::kIQ4_NL, "IQ4_NL", 32, 18, decode::iq4_nl},
    {WeightType::kMXFP4, "MXFP4", 32, 17, decode::mxfp4},
    {WeightType::kQ2_K, "Q2_K", 256, 84, decode::q2_k},
    {WeightType::kQ3_K, "Q3_K", 256, 110, decode::q3_k},
    {WeightType::kIQ2_XXS, "IQ2_XXS", 256, 66, decode::iq2_xxs},
    {WeightType::kIQ2_XS, "IQ2_XS", 256, 74, decode::iq2_xs},
    {WeightType::kIQ3_XXS, "IQ3_XXS", 256, 98, decode::iq3_xxs},
    {WeightType::kIQ1_S, "IQ1_S", 256, 50, decode::iq1_s},
    {WeightType::kIQ3_S, "IQ3_S", 256, 110, decode::iq3_s},
    {WeightType::kIQ2_S, "IQ2_S", 256, 82, decode::iq2_s},
    {WeightType::kIQ4_XS, "IQ4_XS", 256, 136, decode::iq4_xs},
    {WeightType::kIQ1_M, "IQ1_M", 256, 56, decode::iq1_m},
    {WeightType::kTQ1_0, "TQ1_0", 256, 54, decode::tq1_0},
    {WeightType::kTQ2_0, "TQ2_0", 256, 66, decode::tq2_0},
    {WeightType::kNVFP4, "NVFP4", 64, 36, decode::nvfp4},
    {WeightType::kQ1_0, "Q1_0", 128, 18, decode::q1_0},
    {WeightType::kQ2_0, "Q2_0", 64, 18, decode::q2_0},
    size_only(24, "I8", 1, 1),
    size_only(25, "I16", 1, 2),
    size_only(26, "I32", 1, 4),
    size_only(27, "I64", 1, 8),
    size_only(28, "F64", 1, 8),
};

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

const TypeInfo* find_type(WeightType type) {
  const auto* found = std::ranges::find(kTypes, type, &TypeInfo::type);
  return found == std::end(kTypes) ? nullptr : found;
}

const TypeInfo& type_info(WeightType type) {
  const TypeInfo* info = find_type(type);
  if (info == nullptr) fail("unknown weight type {}", static_cast<uint32_t>(type));
  return *info;
}

void decode_weights(WeightType type, const uint8_t* data, std::span<float> out) {
  const TypeInfo& info = type_info(type);
  if (info.decode == nullptr) fail("weight type {} is not supported", info.name);
  for (size_t at = 0; at < out.size(); at += info.block_weights, data += info.block_bytes) info.decode(data, &out[at]);
}

}  // namespace quern
