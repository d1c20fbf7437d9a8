// Chooses the matmul kernels of each weight type.
#pragma once

#include "backends/cpu/kernels/format_list.h"
#include "backends/cpu/kernels/matvec.h"

// As many tokens as leave registers for the weights, an input and a product.
constexpr int tile_tokens() {
  if (kVectorKind == Vectors::kPortable) return 2;  // not worth more code
  if (kVectorKind == Vectors::kArm) return 4;       // each token has its inputs in registers too
  return kRegisters == 32 ? 6 : 5;
}

// How many tiles may each unpack the same weights before a panel is quicker, as measured with weights coming from
// memory. Beside a four-byte dot product, light unpacking runs on pipes that would be idle.
constexpr int direct_tiles(Coding coding) {
  const bool nibbles = coding.largest_code == 15;
  if (kVectorKind == Vectors::kArm) return 2;  // an estimate: unpacking takes the same pipes as multiplying
  if (!kFourByteDot) return nibbles || (coding.wide && kRegisters == 32) ? 2 : 1;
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
  constexpr std::make_integer_sequence<int, tile_tokens()> kWidths;
  using Panel = PanelBlock<panel_coding<Format>()>;
  MatrixKernels kernels = {.prepare = round_input<InputForm(kCoding)>,
                           .slice_blocks = kBlocks,
                           .input_slice_bytes = kBlocks * sizeof(InputBlock<kCoding.block, kCoding.wide>),
                           .tile_tokens = kWidths.size(),
                           .panel_bytes = kBlocks * Panel::kBytes,
                           .many = {expand_blocks<Format>, for_each_width<BlockTile, Panel>(kWidths)}};
  // The portable ISA's unpacking is too slow for a panel to cost anything.
  if constexpr (!kPanelOnly<Format> && kVectorKind != Vectors::kPortable) {
    kernels.few.tiles = for_each_width<BlockTile, PackedBlock<Format>>(kWidths);
    kernels.few_tokens = kWidths.size() * direct_tiles(kCoding);
    kernels.matvec = multiply_in_streams<Format, BlockMatvec<Format>>;
  }
  if constexpr (kPanelOnly<Format> && kVectorKind != Vectors::kPortable)
    kernels.matvec = multiply_in_streams<Format, CodebookMatvec<Format>>;
  return kernels;
}

constexpr int kFloatTileTokens = kVectorKind == Vectors::kPortable ? 2
                                 : kVectorKind == Vectors::kArm    ? 8
                                                                   : kRegisters * 3 / 8;

template <class Format>
constexpr MatrixKernels float_kernels() {
  constexpr std::make_integer_sequence<int, kFloatTileTokens> kWidths;
  return {.prepare = copy_input<std::is_same_v<Format, BF16>>,
          .slice_blocks = kFloatSliceColumns / kFloatBlock,
          .input_slice_bytes = kFloatSliceColumns * sizeof(float),
          .tile_tokens = kWidths.size(),
          .panel_bytes = kFloatSliceColumns * kBandRows * sizeof(float),
          .many = {expand_floats<Format>, for_each_width<FloatTile, F32>(kWidths)},
          .few = {nullptr, for_each_width<FloatTile, Format>(kWidths)},
          // Unpacking BF16 takes registers that a full tile does not leave, if there are only 16.
          .few_tokens = std::is_same_v<Format, BF16> && kRegisters == 16 ? 4 : 8 * kWidths.size(),
          .matvec = multiply_in_streams<Format, FloatMatvec<Format>>};
}

constexpr auto matrix_kernels() {
  Kernels all{};
  for_each_format([&all]<class Format>(WeightType type, Format /*format*/) {
    if constexpr (kIsFloat<Format>) {
      all.of(type) = float_kernels<Format>();
    } else {
      all.of(type) = block_kernels<Format>();
    }
  });
  return all.matrix;
}
