// Builds an ISA's table from the kernels. The including file has supplied the vectors and their few instructions.
#pragma once

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/delta_rule.h"
#include "backends/cpu/kernels/kv_pages.h"
#include "backends/cpu/kernels/matrix_table.h"
#include "backends/cpu/kernels/peak_rates.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/kernels/selective_scan.h"
#include "backends/cpu/kernels/sparse.h"

template <class Element, int... kIndex>
constexpr auto small_gemms(std::integer_sequence<int, kIndex...> /*rows*/) {
  return std::array{small_gemm<Element, kIndex + 1>...};
}

constexpr Kernels kTable = {
    .band_rows = kBandRows,
    .matrix = matrix_kernels(),
    .normalize = normalize,
    .activate = activate,
    .exp = exp_row,
    .softmax = softmax,
    .add = add,
    .multiply = multiply,
    .multiply_add = multiply_add,
    .scale = scale,
    .scale_add = scale_add,
    .dot = dot,
    .hadamard = hadamard,
    .to_f16 = to_f16,
    .rope_adjacent = rope_adjacent,
    .rope_neox = rope_neox,
    .gemm_f16 = small_gemms<uint16_t>(std::make_integer_sequence<int, kAttentionRows>{}),
    .gemm_f32 = small_gemms<float>(std::make_integer_sequence<int, kAttentionRows>{}),
    .exponentiate = exponentiate,
    .merge = merge,
    .expand_keys = expand_keys,
    .expand_values = expand_values,
    .expand_q4_keys = expand_q4_keys,
    .expand_q4_values = expand_q4_values,
    .to_q4 = to_q4,
    .transpose_f16 = transpose_page<Shorts, 2>,
    .transpose_f32 = transpose_page<Words, 4>,
    .add_rectified = add_rectified,
    .pool = pool,
    .delta_rule = delta_rule,
    .selective_scan = selective_scan,
    .read_only = read_only,
    .multiply_bytes_only = multiply_only<true>,
    .multiply_floats_only = multiply_only<false>,
};
