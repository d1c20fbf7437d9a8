// Every weight type that has kernels.
#pragma once

#include "backends/cpu/kernels/codebook_formats.h"

template <class Format>
constexpr bool kIsFloat = !requires { Format::kCoding; };

// Calls `visit(type, format)` for each, with an empty value of the format's struct.
template <class Visit>
constexpr void for_each_format(const Visit& visit) {
  visit(WeightType::kF32, F32{});
  visit(WeightType::kF16, F16{});
  visit(WeightType::kBF16, BF16{});
  visit(WeightType::kQ4_0, Q4_0{});
  visit(WeightType::kQ4_1, Q4_1{});
  visit(WeightType::kQ5_0, Q5_0{});
  visit(WeightType::kQ5_1, Q5_1{});
  visit(WeightType::kQ8_0, Q8_0{});
  visit(WeightType::kQ2_K, Q2_K{});
  visit(WeightType::kQ3_K, Q3_K{});
  visit(WeightType::kQ4_K, Q4_K{});
  visit(WeightType::kQ5_K, Q5_K{});
  visit(WeightType::kQ6_K, Q6_K{});
  visit(WeightType::kIQ4_NL, IQ4_NL{});
  visit(WeightType::kIQ4_XS, IQ4_XS{});
  visit(WeightType::kIQ3_S, IQ3_S{});
  visit(WeightType::kIQ3_XXS, IQ3_XXS{});
  visit(WeightType::kIQ2_S, IQ2_S{});
  visit(WeightType::kIQ2_XS, IQ2_XS{});
  visit(WeightType::kIQ2_XXS, IQ2_XXS{});
  visit(WeightType::kIQ1_S, IQ1_S{});
  visit(WeightType::kIQ1_M, IQ1_M{});
  visit(WeightType::kTQ1_0, TQ1_0{});
  visit(WeightType::kTQ2_0, TQ2_0{});
  visit(WeightType::kMXFP4, MXFP4{});
  visit(WeightType::kNVFP4, NVFP4{});
  visit(WeightType::kQ1_0, Q1_0{});
  visit(WeightType::kQ2_0, Q2_0{});
}
