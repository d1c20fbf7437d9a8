#include "formats/weight_type.h"

#include <algorithm>

#include "base/error.h"
#include "formats/decode.h"
#include "formats/parts.h"

namespace quern {
namespace {

void f32(const uint8_t* block, float* out) { *out = read_as<float>(block); }
void f16(const uint8_t* block, float* out) { *out = decode::half_at(block); }
void bf16(const uint8_t* block, float* out) { *out = bf16_to_float(read_as<uint16_t>(block)); }

template <decode::Split kSplit, int kWeights>
void from_parts(const uint8_t* block, float* out) {
  decode::Parts parts;
  kSplit(block, parts);
  for (int group = 0, i = 0; i < kWeights; ++group) {
    const float scale = parts.scale * parts.group_scales[group];
    // Adding -0 changes nothing, not even the sign of a zero.
    const float min = parts.min_scale == 0 ? -0.0F : parts.min_scale * parts.group_mins[group];
    for (const int end = i + decode::Parts::kGroup; i < end; ++i) out[i] = scale * parts.codes[i] + min;
  }
}

constexpr TypeInfo size_only(uint32_t id, std::string_view name, int block_weights, int block_bytes) {
  return {static_cast<WeightType>(id), name, block_weights, block_bytes, nullptr};
}

constexpr TypeInfo kTypes[] = {
    {WeightType::kF32, "F32", 1, 4, f32},
    {WeightType::kF16, "F16", 1, 2, f16},
    {WeightType::kBF16, "BF16", 1, 2, bf16},
    {WeightType::kQ4_0, "Q4_0", 32, 18, from_parts<decode::q4_0, 32>},
    {WeightType::kQ4_1, "Q4_1", 32, 20, from_parts<decode::q4_1, 32>},
    {WeightType::kQ5_0, "Q5_0", 32, 22, from_parts<decode::q5_0, 32>},
    {WeightType::kQ5_1, "Q5_1", 32, 24, from_parts<decode::q5_1, 32>},
    {WeightType::kQ8_0, "Q8_0", 32, 34, from_parts<decode::q8_0, 32>},
    {WeightType::kQ4_K, "Q4_K", 256, 144, from_parts<decode::q4_k, 256>},
    {WeightType::kQ5_K, "Q5_K", 256, 176, from_parts<decode::q5_k, 256>},
    {WeightType::kQ6_K, "Q6_K", 256, 210, from_parts<decode::q6_k, 256>},
    {WeightType::kIQ4_NL, "IQ4_NL", 32, 18, from_parts<decode::iq4_nl, 32>},
    {WeightType::kMXFP4, "MXFP4", 32, 17, from_parts<decode::mxfp4, 32>},
    {WeightType::kQ2_K, "Q2_K", 256, 84, from_parts<decode::q2_k, 256>},
    {WeightType::kQ3_K, "Q3_K", 256, 110, from_parts<decode::q3_k, 256>},
    {WeightType::kIQ2_XXS, "IQ2_XXS", 256, 66, from_parts<decode::iq2_xxs, 256>},
    {WeightType::kIQ2_XS, "IQ2_XS", 256, 74, from_parts<decode::iq2_xs, 256>},
    {WeightType::kIQ3_XXS, "IQ3_XXS", 256, 98, from_parts<decode::iq3_xxs, 256>},
    {WeightType::kIQ1_S, "IQ1_S", 256, 50, from_parts<decode::iq1_s, 256>},
    {WeightType::kIQ3_S, "IQ3_S", 256, 110, from_parts<decode::iq3_s, 256>},
    {WeightType::kIQ2_S, "IQ2_S", 256, 82, from_parts<decode::iq2_s, 256>},
    {WeightType::kIQ4_XS, "IQ4_XS", 256, 136, from_parts<decode::iq4_xs, 256>},
    {WeightType::kIQ1_M, "IQ1_M", 256, 56, from_parts<decode::iq1_m, 256>},
    {WeightType::kTQ1_0, "TQ1_0", 256, 54, from_parts<decode::tq1_0, 256>},
    {WeightType::kTQ2_0, "TQ2_0", 256, 66, from_parts<decode::tq2_0, 256>},
    {WeightType::kNVFP4, "NVFP4", 64, 36, from_parts<decode::nvfp4, 64>},
    {WeightType::kQ1_0, "Q1_0", 128, 18, from_parts<decode::q1_0, 128>},
    {WeightType::kQ2_0, "Q2_0", 64, 18, from_parts<decode::q2_0, 64>},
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
