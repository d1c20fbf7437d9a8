// What all block formats have in common. A weight is
//
//     scale * group scale * (code - offset)  +  min scale * group min
//
// with an unsigned code, whole numbers for the group's scale and min, and floats for the block's. Inputs are rounded to
// signed bytes with one scale for each block. So a block's product is made of exact integer sums, which each level
// forms in its own way, and a few float operations, which are the same everywhere.
#pragma once

#include "backends/cpu/kernels/math.h"

constexpr int kBandVectors = 2;
constexpr int kBandRows = kBandVectors * kLanes;

// Columns in one slice of a product. A band's panel then takes about 16 KB, half of the smallest first-level cache.
constexpr int kSliceColumns = 512;

struct Coding {
  int block;   // weights
  int group;   // weights under one group scale; a block of one group has no group mins
  int offset;  // never together with mins
  int largest_code;
  bool mins = false;
  // Whole numbers; floats, in which case the groups are summed as floats, in order; or all 1.
  enum GroupScales { kWhole, kFloats, kNone } group_scales = block == group ? kNone : kWhole;

  int groups = block / group;
  // A step takes four codes from each row.
  int group_steps = group / 4;

  // Without a four-byte dot product, each step adds two products to a 16-bit sum. This many steps cannot overflow it.
  // The sum may wrap on the way, as long as it starts with the offset's share and ends in range.
  int safe_steps = 32767 / (2 * 127 * std::max(offset, largest_code - offset));
  // Codes too large for that are multiplied in two halves of four bits.
  bool halved = !kFourByteDot && offset != 0 && safe_steps < group_steps;
  int run_steps = kFourByteDot || halved || safe_steps >= group_steps ? group_steps : 4;

  // Codings that are equal in what is left here take the same input.
  constexpr Coding for_input() const { return {block, group, halved ? offset / 16 : offset, 1, mins}; }
};

template <int kWeights>
struct InputBlock {
  float scale;
  // With an offset: for each group, what its sums start from. With mins: each group's sum of codes as an int16, or for
  // a block of one group, that sum times the scale as a float.
  int32_t extra[kWeights == 32 ? 1 : kWeights / 16];
  int8_t codes[kWeights];
};

// The scales of one block, for kLanes rows.
template <int kGroups>
struct Scales {
  Floats scale;
  Floats min_scale;
  Ints group_scales[kGroups];   // as `multiplier` makes them
  Ints min_pairs[kGroups / 2];  // two groups' mins as int16
};

template <>
struct Scales<1> {
  Floats scale;
  Floats min_scale;
};

QUERN_INLINE Ints multiplier(Ints group_scale) {
  if constexpr (kFourByteDot) return group_scale;
  return (group_scale & 0xFFFF) | group_scale << 16;
}

// One step's codes, ready to be multiplied.
template <bool kHalved>
struct Operand {
  Words parts[kHalved ? 2 : 1];

  QUERN_INLINE static Operand of(Words codes) {
    if constexpr (kHalved) {
      return {{codes >> 4 & 0x0F0F0F0F, codes & 0x0F0F0F0F}};
    } else {
      return {{codes}};
    }
  }
};

// The exact sum of some steps' products, for kLanes rows and one token.
template <bool kHalved>
struct Run {
  Ints parts[kHalved ? 2 : 1];

  QUERN_INLINE void add(const Operand<kHalved>& codes, Ints inputs) {
    add_byte_products(parts[0], codes.parts[0], inputs);
    if constexpr (kHalved) add_byte_products(parts[1], codes.parts[1], inputs);
  }

  QUERN_INLINE Ints times(Ints multiplier) const {
    if constexpr (kFourByteDot) {
      return parts[0] * multiplier;
    } else if constexpr (kHalved) {
      return short_products(parts[0], bits_as<Ints>(bits_as<Shorts>(multiplier) << 4)) +
             short_products(parts[1], multiplier);
    } else {
      return short_products(parts[0], multiplier);
    }
  }
};

template <Coding kCoding>
QUERN_INLINE void round_block(const float* in, InputBlock<kCoding.block>& block) {
  // Compared as integers, sizes keep their order and NaN is the largest, so it reaches the scale and then the logits.
  Ints top{};
  for (int i = 0; i < kCoding.block; i += kLanes) top = larger(top, load<Ints>(in + i) & 0x7FFFFFFF);
  const auto largest = bits_as<float>(largest_lane<FourInts>(top));
  block.scale = largest / 127;
  const float factor = largest > 1e-30F ? 127 / largest : 0;

  for (int group = 0; group < kCoding.groups; ++group) {
    Ints sums{};
    QUERN_UNROLL
    for (int part = 0; part < kCoding.group / kLanes; ++part) {
      const int i = group * kCoding.group + part * kLanes;
      const Ints codes = bits_as<Ints>(load(in + i) * factor + kRounder) << 24 >> 24;
      store_signed_bytes(block.codes + i, codes);
      sums += codes;
    }
    const FourInts by_place = fold_to_four(sums);
    const int first_two = by_place[0] + by_place[1];
    const int last_two = by_place[2] + by_place[3];
    if constexpr (kCoding.mins && kCoding.groups == 1) {
      write_as<float>(block.extra, (first_two + last_two) * block.scale);
    } else if constexpr (kCoding.mins) {
      write_as<int16_t>(reinterpret_cast<uint8_t*>(block.extra) + 2 * group, first_two + last_two);
    } else if constexpr (kFourByteDot) {
      block.extra[group] = -kCoding.offset * (first_two + last_two);
    } else {
      block.extra[group] = (-kCoding.offset * first_two & 0xFFFF) | -kCoding.offset * last_two << 16;
    }
  }
}

template <Coding kCoding>
void round_input(const float* in, int count, uint8_t* out, int64_t slice_stride) {
  for (int first = 0; first < count; first += kSliceColumns, out += slice_stride) {
    auto* block = reinterpret_cast<InputBlock<kCoding.block>*>(out);
    for (int i = first; i < std::min(first + kSliceColumns, count); i += kCoding.block)
      round_block<kCoding>(in + i, *block++);
  }
}
