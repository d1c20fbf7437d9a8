#include "backends/gpu/packing.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "formats/codebooks.h"
#include "formats/decode.h"

namespace quern::gpu {
namespace {

using Levels = std::array<int8_t, 16>;

// The top bit of a code is then its sign.
template <size_t kCount>
constexpr Levels with_negatives(const std::array<int8_t, kCount>& sizes) {
  Levels levels = {};
  for (size_t i = 0; i < kCount; ++i) {
    levels[i] = sizes[i];
    levels[std::bit_ceil(kCount) + i] = -sizes[i];
  }
  return levels;
}

struct Choice {
  WeightType type;
  LayoutId layout;
  decode::Split split = nullptr;
  Levels levels = {};
  // `split` has divided the file's F16 scale by this. The quotient may be too small for an F16.
  int divisor = 1;
};

constexpr Levels kTernary = {-1, 0, 1, 2};
constexpr Levels kEighths = {-9, -7, -1, 1, 7, 9};

constexpr Choice kChoices[] = {
    {WeightType::kF32, kScaledPairs},
    {WeightType::kF16, kF16Weights},
    {WeightType::kBF16, kScaledF16Weights},
    {WeightType::kQ4_0, kSigned4, decode::q4_0},
    {WeightType::kQ4_1, kMins4, decode::q4_1},
    {WeightType::kQ5_0, kSigned5, decode::q5_0},
    {WeightType::kQ5_1, kMins5, decode::q5_1},
    {WeightType::kQ8_0, kBytes, decode::q8_0},
    {WeightType::kQ2_K, kFineMins2, decode::q2_k, {0, 1, 2, 3}},
    {WeightType::kQ3_K, kWholeFine3, decode::q3_k, {-4, -3, -2, -1, 0, 1, 2, 3}},
    {WeightType::kQ4_K, kWholeMins4, decode::q4_k},
    {WeightType::kQ5_K, kWholeMins5, decode::q5_k},
    {WeightType::kQ6_K, kWholeFine6, decode::q6_k},
    {WeightType::kIQ4_NL, kTable4, decode::iq4_nl, decode::kIq4Levels},
    {WeightType::kIQ4_XS, kWholeTable4, decode::iq4_xs, decode::kIq4Levels},
    {WeightType::kIQ3_S, kIq3, decode::iq3_s, with_negatives(decode::kIq3SLevels)},
    {WeightType::kIQ3_XXS, kIq3, decode::iq3_xxs, with_negatives(decode::kIq3XxsLevels), 4},
    {WeightType::kIQ2_S, kIq2S, decode::iq2_s, with_negatives(decode::kIq2Levels), 8},
    {WeightType::kIQ2_XS, kIq2Xs, decode::iq2_xs, with_negatives(decode::kIq2Levels), 8},
    {WeightType::kIQ2_XXS, kIq2Xxs, decode::iq2_xxs, with_negatives(decode::kIq2Levels), 8},
    {WeightType::kIQ1_S, kIq1S, decode::iq1_s, kEighths, 8},
    {WeightType::kIQ1_M, kIq1M, decode::iq1_m, kEighths, 8},
    {WeightType::kTQ1_0, kTq1, decode::tq1_0, kTernary},
    {WeightType::kTQ2_0, kTable2, decode::tq2_0, kTernary},
    {WeightType::kQ1_0, kTable1, decode::q1_0, {-1, 1}},
    {WeightType::kQ2_0, kTable2, decode::q2_0, kTernary},
    {WeightType::kMXFP4, kTable4Bf16, decode::mxfp4, decode::kFp4Levels},
    {WeightType::kNVFP4, kTable4Fine, decode::nvfp4, decode::kFp4Levels},
};

// Where one row's words of one chunk go.
struct RowOfChunk {
  const Layout& layout;
  uint8_t* chunk;
  int row;
  bool paired;

  uint8_t* scales() const { return chunk + layout.scales_offset + 4 * row * layout.scale_words; }
  // Of a part's codes of 8 bits or more.
  uint8_t* word(int index, int part) const {
    if (!paired) return chunk + 16 * (index / 4 * kPieces + row * kParts + part) + 4 * (index % 4);
    return chunk + 16 * (index / 2 * kPieces / 2 + row % 8 * kParts + part) + 4 * (index % 2 * 2 + row / 8);
  }

  // `nibbles` has a field of `width` bits at the bottom of each.
  void add_fields(int offset, int width, int step, int part, uint32_t nibbles) const {
    uint8_t* place = chunk + offset + 4 * ((row * kParts + part) * width + step * width / 4);
    write_as(place, read_as<uint32_t>(place) | nibbles << (step * width % 4));
  }

  // Sets up to 8 bits of the scales, from bit `first` on.
  void add_to_scales(int first, uint32_t bits) const {
    bits <<= first % 8;
    for (uint8_t* place = scales() + first / 8; bits != 0; bits >>= 8) *place++ |= bits;
  }
};

// `codes` are a step's 32: levels, or their places in the table.
void put_codes(const RowOfChunk& out, int step, const uint8_t* codes) {
  const Layout& layout = out.layout;
  for (int part = 0; part < kParts; ++part) {
    uint32_t low = 0;
    uint32_t high = 0;
    for (int i = 0; i < 8; ++i) {
      const uint32_t code = codes[i / 4 * 16 + 4 * part + i % 4];
      if (layout.bits == 8) {
        out.word(2 * step + i / 4, part)[i % 4] = code;
        continue;
      }
      const int nibble = layout.table ? i : i % 4 * 2 + i / 4;
      const auto field = [code](int first, int width) { return code >> first & ((1U << width) - 1); };
      low |= field(layout.left_aligned ? layout.high_bits : 0, layout.low_bits) << (4 * nibble);
      high |= field(layout.left_aligned ? 0 : layout.low_bits, layout.high_bits) << (4 * nibble);
    }
    if (layout.bits < 8 && layout.entry == 0) out.add_fields(0, layout.low_bits, step, part, low);
    if (layout.high_bits > 0) out.add_fields(layout.high_offset, layout.high_bits, step, part, high);
  }
}

// The same codes' entries in the codebook, without their signs.
void put_indices(const RowOfChunk& out, int step, const uint8_t* codes, const Codebook& codebook) {
  const Layout& layout = out.layout;
  for (int first = 0; first < kStepColumns; first += layout.entry) {
    uint32_t entry = 0;
    for (int i = 0; i < layout.entry; ++i) entry |= (codes[first + i] & ((1U << layout.low_bits) - 1)) << (4 * i);
    const uint32_t index = codebook.index_of_entry.at(entry);
    const int place = first % 16 / layout.entry * 2 * kSteps + 2 * step + first / 16;
    out.chunk[4 * layout.low_words * layout.low_parts * out.row + place] = index;
    out.add_to_scales(8 * layout.tops_offset + place * layout.top_bits, index >> 8);
  }
}

// `from` counts the groups of `parts`, and `to` those of the chunk.
void put_scales(const RowOfChunk& out, const decode::Parts& parts, int from, int to) {
  const Layout& layout = out.layout;
  uint8_t* scales = out.scales();
  if (layout.scales == Scales::kWhole) {
    write_as(scales, layout.mins ? float_to_f16(parts.scale) | uint32_t{float_to_f16(parts.min_scale)} << 16
                                 : std::bit_cast<uint32_t>(parts.scale));
    scales[4 + to] = parts.group_scales[from];
    if (layout.mins) scales[4 + layout.groups + to] = parts.group_mins[from];
    return;
  }
  if (layout.scales == Scales::kNibbles) {
    write_as(scales, float_to_f16(parts.scale));
    if (!layout.mins) return out.add_to_scales(16 + 4 * to, parts.group_scales[from] / 2);
    write_as(scales + 2, float_to_f16(parts.min_scale));
    out.add_to_scales(32 + 4 * to, parts.group_scales[from]);
    return out.add_to_scales(32 + 4 * (layout.groups + to), parts.group_mins[from]);
  }
  const float scale = parts.scale * parts.group_scales[from];
  to = to * layout.group / layout.scale_columns;
  write_as(scales + 2 * to, layout.scales == Scales::kBf16 ? float_to_bf16(scale) : float_to_f16(scale));
  if (layout.mins) write_as(scales + 2 * (layout.groups + to), float_to_f16(parts.min_scale));
}

// A power of two brings a step's largest weight near the top of F16's range. BF16 then keeps every bit of weights down
// to 2^-31 of that one, and two terms keep 22 of F32's 24 bits.
void put_floats(const RowOfChunk& out, int step, const std::array<float, kStepColumns>& weights) {
  float factor = 1;
  if (out.layout.scales == Scales::kBf16) {
    float largest = 0x1p-100F;
    for (const float weight : weights) largest = std::max(largest, std::abs(weight));
    const int exponent = std::min(std::ilogb(largest), 127) - 14;
    factor = std::ldexp(1.0F, -exponent);
    write_as(out.scales() + 2 * step, float_to_bf16(1 / factor));
  }
  const int terms = out.layout.bits / 16;
  for (int i = 0; i < kStepColumns; ++i) {
    float rest = weights[i] * factor;
    for (int term = 0; term < terms; ++term) {
      const uint16_t half = float_to_f16(rest);
      write_as(out.word(4 * (step * terms + term) + i / 16 * 2 + i % 4 / 2, i / 4 % kParts) + 2 * (i % 2), half);
      rest -= f16_to_float(half);
    }
  }
}

}  // namespace

Packing::Packing(WeightType type, const DeviceInfo& device) {
  const Choice* choice = std::ranges::find(kChoices, type, &Choice::type);
  if (choice == std::end(kChoices)) fail("the GPU has no kernels for weights of type {}", type_info(type).name);
  layout = choice->layout == kF16Weights && device.flushes_subnormals ? kScaledF16Weights : choice->layout;
  paired = device.warp_lanes == 32;
  split = choice->split;
  levels = choice->levels;
  codebook = codebook_of(type);
  scale = 1.0F / (kLayouts[layout].code_factor * choice->divisor);
}

int64_t Packing::band_bytes(int64_t columns) const {
  return ceil_div(columns, kChunkColumns) * kLayouts[layout].chunk_bytes;
}

void Packing::pack_band(const Tensor& matrix, int64_t band, uint8_t* out) const {
  const Layout& shape = kLayouts[layout];
  const TypeInfo& type = type_info(matrix.type);
  std::array<uint8_t, 256> code_of_level = {};
  for (int level = 0; level < 256; ++level) code_of_level[level] = level;
  for (int code = 15; shape.table && code >= 0; --code) code_of_level[static_cast<uint8_t>(levels[code])] = code;

  std::fill_n(out, band_bytes(matrix.columns()), 0);
  decode::Parts parts;
  for (int row = 0; row < std::min<int64_t>(kBandRows, matrix.rows() - band * kBandRows); ++row) {
    const uint8_t* source = matrix.row(band * kBandRows + row);
    for (int64_t column = 0; column < matrix.columns(); column += kStepColumns) {
      const RowOfChunk place = {shape, out + column / kChunkColumns * shape.chunk_bytes, row, paired};
      const int step = column / kStepColumns % kSteps;
      if (split == nullptr) {
        std::array<float, kStepColumns> weights = {};
        const int64_t count = std::min<int64_t>(kStepColumns, matrix.columns() - column);
        for (int i = 0; i < count; ++i) type.decode(source + (column + i) * type.block_bytes, &weights[i]);
        put_floats(place, step, weights);
        continue;
      }
      const int first = column % type.block_weights;
      if (first == 0) {
        split(source + type.bytes(column), parts);
        parts.scale /= scale * shape.code_factor;
      }
      uint8_t codes[kStepColumns];
      for (int i = 0; i < kStepColumns; ++i) codes[i] = code_of_level[static_cast<uint8_t>(parts.codes[first + i])];
      put_codes(place, step, codes);
      if (codebook != nullptr) put_indices(place, step, codes, *codebook);
      for (int i = 0; i < kStepColumns; i += shape.group)
        put_scales(place, parts, (first + i) / decode::Parts::kGroup, (step * kStepColumns + i) / shape.group);
    }
  }
}

}  // namespace quern::gpu
