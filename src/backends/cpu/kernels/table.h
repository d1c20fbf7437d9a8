// Builds a level's table from the kernels. The including file has supplied the vectors and their few instructions.
#pragma once

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/delta_rule.h"
#include "backends/cpu/kernels/float_tile.h"
#include "backends/cpu/kernels/limits.h"
#include "backends/cpu/kernels/rows.h"

// As many tokens as leave registers for the weights, an input and a product.
constexpr int tile_tokens(Coding coding) {
  if (kLanes == 4) return 2;  // the portable level is not worth more code
  if (coding.halved) return kRegisters == 32 ? 6 : 2;
  return kRegisters == 32 ? 6 : 5;
}

// How many tiles may each unpack the same weights before a panel is quicker, as measured with weights coming from
// memory. Beside a four-byte dot product, light unpacking runs on pipes that would be idle.
constexpr int direct_tiles(Coding coding) {
  const bool nibbles = coding.largest_code == 15;
  if (!kFourByteDot) return nibbles || coding.halved ? 2 : 1;
  if (coding.groups == 1) return kRegisters == 32 ? 11 : 5;
  if (coding.group == 32 && (nibbles || coding.largest_code == 255)) return 3;
  return kRegisters == 32 ? 2 : 1;
}

template <template <class, int> class Kernel, class Source, int... kIndex>
constexpr std::array<MatrixKernels::Multiply, kMaxTileTokens> for_each_width(
    std::integer_sequence<int, kIndex...> /*widths*/) {
  return {Kernel<Source, kIndex + 1>::multiply...};
}

template <class Format>
constexpr MatrixKernels block_kernels() {
  constexpr Coding kCoding = Format::kCoding;
  constexpr int kBlocks = kSliceColumns / kCoding.block;
  constexpr std::make_integer_sequence<int, tile_tokens(kCoding)> kWidths;
  MatrixKernels kernels = {.prepare = round_input<InputForm(kCoding)>,
                           .slice_blocks = kBlocks,
                           .input_slice_bytes = kBlocks * sizeof(InputBlock<kCoding.block>),
                           .tile_tokens = kWidths.size(),
                           .from_panel = for_each_width<BlockTile, PanelBlock<panel_coding<Format>()>>(kWidths),
                           .expand = expand_blocks<Format>,
                           .panel_bytes = kBlocks * PanelBlock<panel_coding<Format>()>::kBytes};
  // The portable level's unpacking is too slow for a panel to cost anything.
  if constexpr (!kPanelOnly<Format> && kLanes > 4) {
    kernels.direct = for_each_width<BlockTile, PackedBlock<Format>>(kWidths);
    kernels.direct_tokens = kWidths.size() * direct_tiles(kCoding);
  }
  return kernels;
}

template <class Format>
constexpr MatrixKernels float_kernels() {
  constexpr std::make_integer_sequence<int, kLanes == 4 ? 2 : kRegisters * 3 / 8> kWidths;
  return {.prepare = copy_input,
          .slice_blocks = kFloatSliceColumns / kFloatBlock,
          .input_slice_bytes = kFloatSliceColumns * sizeof(float),
          .tile_tokens = kWidths.size(),
          .direct = for_each_width<FloatTile, Format>(kWidths),
          .from_panel = for_each_width<FloatTile, F32>(kWidths),
          .expand = expand_floats<Format>,
          .panel_bytes = kFloatSliceColumns * kBandRows * sizeof(float),
          .direct_tokens = 8 * kWidths.size()};
}

constexpr auto matrix_kernels() {
  decltype(Kernels::matrix) all;
  for (const auto& [type, kernels] : {
           std::pair{WeightType::kF32, float_kernels<F32>()}, {WeightType::kF16, float_kernels<F16>()},
           {WeightType::kBF16, float_kernels<BF16>()},        {WeightType::kQ4_0, block_kernels<Q4_0>()},
           {WeightType::kQ4_1, block_kernels<Q4_1>()},        {WeightType::kQ5_0, block_kernels<Q5_0>()},
           {WeightType::kQ5_1, block_kernels<Q5_1>()},        {WeightType::kQ8_0, block_kernels<Q8_0>()},
           {WeightType::kQ4_K, block_kernels<Q4_K>()},        {WeightType::kQ5_K, block_kernels<Q5_K>()},
           {WeightType::kQ6_K, block_kernels<Q6_K>()},        {WeightType::kIQ4_NL, block_kernels<IQ4_NL>()},
           {WeightType::kMXFP4, block_kernels<MXFP4>()},      {WeightType::kQ2_K, block_kernels<Q2_K>()},
           {WeightType::kQ3_K, block_kernels<Q3_K>()},        {WeightType::kIQ2_XXS, block_kernels<IQ2_XXS>()},
           {WeightType::kIQ2_XS, block_kernels<IQ2_XS>()},    {WeightType::kIQ3_XXS, block_kernels<IQ3_XXS>()},
           {WeightType::kIQ1_S, block_kernels<IQ1_S>()},      {WeightType::kIQ3_S, block_kernels<IQ3_S>()},
           {WeightType::kIQ2_S, block_kernels<IQ2_S>()},      {WeightType::kIQ4_XS, block_kernels<IQ4_XS>()},
           {WeightType::kIQ1_M, block_kernels<IQ1_M>()},      {WeightType::kTQ1_0, block_kernels<TQ1_0>()},
           {WeightType::kTQ2_0, block_kernels<TQ2_0>()},      {WeightType::kNVFP4, block_kernels<NVFP4>()},
           {WeightType::kQ1_0, block_kernels<Q1_0>()},        {WeightType::kQ2_0, block_kernels<Q2_0>()},
       }) {
    all[static_cast<size_t>(type)] = kernels;
  }
  return all;
}

template <class Element, int... kIndex>
constexpr auto small_products(std::integer_sequence<int, kIndex...> /*rows*/) {
  return std::array{small_product<Element, kIndex + 1>...};
}

constexpr Kernels kTable = {
    .band_rows = kBandRows,
    .matrix = matrix_kernels(),
    .normalize = normalize,
    .activate = activate,
    .exp = exp_row,
    .softplus = softplus_row,
    .softmax = softmax,
    .add = add,
    .multiply = multiply,
    .multiply_add = multiply_add,
    .scale = scale,
    .scale_add = scale_add,
    .dot = dot,
    .to_halves = to_halves,
    .rotate_adjacent = rotate_adjacent,
    .rotate_halves = rotate_halves,
    .times_halves = small_products<uint16_t>(std::make_integer_sequence<int, kAttentionRows>{}),
    .times_floats = small_products<float>(std::make_integer_sequence<int, kAttentionRows>{}),
    .exponentiate = exponentiate,
    .merge = merge,
    .expand_keys = expand_keys,
    .expand_values = expand_values,
    .delta_rule = delta_rule,
    .read_only = read_only,
    .multiply_bytes_only = multiply_only<true>,
    .multiply_floats_only = multiply_only<false>,
};
