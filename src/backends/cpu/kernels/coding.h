// What all block formats have in common. A weight is
//
//     scale * group scale * (code - offset)  +  min scale * group min
//
// with an unsigned code, whole numbers for the group's scale and min, and floats for the block's. Inputs are rounded to
// signed bytes with one scale for each block. So a block's product is made of exact integer sums, which each ISA
// forms in its own way, and a few float operations, which are the same everywhere.
#pragma once

#include "backends/cpu/kernels/math.h"

constexpr int kBandVectors = 2;
constexpr int kBandRows = kBandVectors * kLanes;

// Columns in one slice of a matmul. A band's panel then takes about 16 KB, half of the smallest L1 cache.
constexpr int kSliceColumns = 512;

// A run is the steps whose products accumulate in the same 16-bit sums: columns 0 and 1 of each step in one sum, and 2
// and 3 in another. Inputs are `bounded` if the mean magnitude of the int8 codes in each such sum is at most this,
// which lets a run be longer without overflow. A block's largest code is 127, and in real models most are far smaller.
// A block that exceeds the bound is requantized to a smaller maximum, which costs it at most one bit.
constexpr int kMaxMeanCode = 63;

// In blocks of one group, a sum that starts at kRounder's bits ends as a float, kRounder too large, with no conversion.
constexpr int32_t kBiasedZero = kFourByteDot ? __builtin_bit_cast(int32_t, kRounder) : 0;

// The offset of codes that fill a byte. Only VNNI needs one: Arm multiplies signed bytes, and the rest widen them.
constexpr int kByteOffset = kVectorKind == Vectors::kX86 && kFourByteDot ? 128 : 0;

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

  int largest_size = std::max(offset, largest_code - offset);  // of code - offset

  // Without a four-byte dot product, each step adds two products to a 16-bit sum. This many steps cannot overflow it.
  // The sum may wrap on the way, as long as it starts with the offset's share and ends in range.
  int safe_steps = 32767 / (2 * 127 * largest_size);
  int bounded_steps = 32767 / (2 * kMaxMeanCode * largest_size);  // the same, if the inputs are bounded
  // Whether a whole group's sum fits in 16 bits, which lets one instruction scale it and add it.
  bool short_runs = group_scales == kWhole && bounded_steps >= 2 * group_steps;
  // If bounded inputs save work on any ISA, every ISA bounds them, to get the same bits. Blocks of 32 would exceed the
  // bound too often.
  bool bounded_inputs = group_scales == kWhole && bounded_steps >= 4 && safe_steps < (short_runs ? 2 : 1) * group_steps;
  // Runs of fewer than four steps do not pay. Larger codes, and their inputs, take 16 bits each.
  bool wide = !kFourByteDot && bounded_steps < 4;
  int narrow_run_steps = (bounded_inputs ? bounded_steps : safe_steps) >= group_steps ? group_steps : 4;
  int run_steps = kFourByteDot || wide ? group_steps : narrow_run_steps;
};

// What activation quantization needs to know of a coding. Codings that are equal in this share their input.
struct InputForm {
  constexpr explicit InputForm(Coding coding)
      : block(coding.block),
        group(coding.group),
        run(coding.bounded_inputs ? 4 * coding.narrow_run_steps : coding.group),
        offset(coding.offset),
        mins(coding.mins),
        bounded(coding.bounded_inputs),
        wide(coding.wide) {}

  int block;
  int group;
  int run;
  int offset;
  bool mins;
  bool bounded;
  bool wide;
};

template <int kWeights, bool kWide = false>
struct InputBlock {
  float scale;
  // With an offset: for each run, what its sums start from. With mins: each group's sum of codes as an int16, or for
  // a block of one group, that sum times the scale as a float.
  int32_t extra[kWeights == 32 ? 1 : kWeights / 16];
  // Wide ones are in the order 0, 2, 1, 3 within each step.
  std::conditional_t<kWide, int16_t, int8_t> codes[kWeights];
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

// The second argument matters only for scales that can be negative.
QUERN_INLINE Ints multiplier(Ints group_scale, bool short_runs = false) {
  if constexpr (kFourByteDot) return kWordDot && short_runs ? group_scale & 0xFFFF : group_scale;
  return (group_scale & 0xFFFF) | group_scale << 16;
}

// Word `index` of an array, in every lane. Arm multiplies by one lane of a register, so there four words share a load.
QUERN_INLINE Ints splat_element(const void* words, int index) {
  if constexpr (kVectorKind != Vectors::kArm) return splat_word(static_cast<const uint8_t*>(words) + 4 * index);
  Ints four = load<Ints>(static_cast<const uint8_t*>(words) + index / 4 * 16);
  settle(four);
  return Ints{} + four[index % 4];
}

// Adds a group's exact sum, times its scale, to a block's total.
template <Coding kCoding>
QUERN_INLINE Ints add_group_sum(Ints total, Ints sum, Ints group_scale) {
  if constexpr (kCoding.group_scales != Coding::kFloats) return total + sum * group_scale;
  return bits_as<Ints>(fma(to_floats(sum), bits_as<Floats>(group_scale), bits_as<Floats>(total)));
}

// A block's total times its scale, rounded once more.
template <Coding kCoding>
QUERN_INLINE Floats scaled_total(Ints total, Floats scale) {
  // The same number, as a scale has so few bits that its product with kRounder is exact.
  if constexpr (kCoding.groups == 1 && kBiasedZero != 0) return fma(bits_as<Floats>(total), scale, scale * -kRounder);
  return (kCoding.group_scales == Coding::kFloats ? bits_as<Floats>(total) : to_floats(total)) * scale;
}

// One step's codes, ready to be multiplied. Wide ones have columns 0 and 2 in one part, and 1 and 3 in the other.
template <bool kWide>
struct Operand {
  static constexpr int kCount = kWide ? 2 : 1;
  Words parts[kCount];

  QUERN_INLINE static Operand of(Words codes) {
    if constexpr (kWide) {
      return {{bits_as<Words>(bits_as<SignedShorts>(bits_as<Shorts>(codes) << 8) >> 8),
               bits_as<Words>(bits_as<SignedShorts>(codes) >> 8)}};
    } else {
      return {{codes}};
    }
  }

  // Leaving a wide code in the high byte saves a shift. The run's sum is shifted back instead.
  QUERN_INLINE static Operand times_256_if_wide(Words codes) {
    if constexpr (kWide) return {{bits_as<Words>(bits_as<Shorts>(codes) << 8), codes & 0xFF00FF00}};
    return {{codes}};
  }

  // Each product has to fit where its code is.
  QUERN_INLINE void scale(Ints multiplier) {
    for (Words& part : parts) {
      if constexpr (kWide) part = bits_as<Words>(bits_as<Shorts>(part) * bits_as<Shorts>(multiplier));
      if constexpr (!kWide) part *= bits_as<Words>(multiplier);
    }
  }

  QUERN_INLINE void add_products(Ints& run, int part, Ints inputs) const {
    if constexpr (kWide) {
      add_short_products(run, bits_as<Ints>(parts[part]), inputs);
      settle(run);
    } else {
      add_byte_products(run, parts[part], inputs);
    }
  }

  // A run's exact sum, times what `multiplier` made.
  QUERN_INLINE static Ints scaled_run(Ints run, Ints multiplier) {
    if constexpr (kFourByteDot) return run * multiplier;
    return kWide ? run * (multiplier >> 16) : short_products(run, multiplier);
  }
};

QUERN_INLINE void store_codes(int8_t* to, Ints codes) { store_signed_bytes(to, codes); }
QUERN_INLINE void store_codes(int16_t* to, Ints codes) {
  using Step = int16_t __attribute__((vector_size(16)));
  Step steps[kLanes / 4];
  store(steps, codes);
  QUERN_UNROLL
  for (int i = 0; i < kLanes / 4; ++i) store(to + 4 * i, __builtin_shufflevector(steps[i], steps[i], 0, 4, 2, 6));
}

// Quantizes so that `largest` becomes `top`. For bounded inputs, returns the largest total magnitude of one sum's
// codes.
template <InputForm kForm>
QUERN_INLINE int round_to(const float* in, float largest, float top, InputBlock<kForm.block, kForm.wide>& block) {
  constexpr int kRuns = kForm.group / kForm.run;
  block.scale = largest / top;
  const float factor = largest > 1e-30F ? top / largest : 0;
  int most = 0;
  for (int group = 0; group < kForm.block / kForm.group; ++group) {
    int total = 0;
    for (int run = group * kRuns; run < (group + 1) * kRuns; ++run) {
      // The sum of the codes is in the high half, and that of their sizes in the low one.
      Ints sums{};
      QUERN_UNROLL
      for (int part = 0; part < kForm.run / kLanes; ++part) {
        const int i = run * kForm.run + part * kLanes;
        const Ints codes = bits_as<Ints>(load(in + i) * factor + kRounder) << 24 >> 24;
        store_codes(block.codes + i, codes);
        sums += (codes << 16) + (kForm.bounded ? larger(codes, -codes) : Ints{});
      }
      const FourInts by_place = fold_to_four(sums);
      const int first_two = by_place[0] + by_place[1];
      const int last_two = by_place[2] + by_place[3];
      total += (first_two + last_two) >> 16;
      most = std::max({most, first_two & 0xFFFF, last_two & 0xFFFF});
      if constexpr (!kForm.mins && !kFourByteDot)
        block.extra[run] = (-kForm.offset * (first_two >> 16) & 0xFFFF) | -kForm.offset * (last_two >> 16) << 16;
    }
    if constexpr (kForm.mins && kForm.block == kForm.group) {
      write_as<float>(block.extra, total * block.scale);
    } else if constexpr (kForm.mins) {
      write_as<int16_t>(reinterpret_cast<uint8_t*>(block.extra) + 2 * group, total);
    } else if constexpr (kFourByteDot) {
      block.extra[group] = (kForm.block == kForm.group ? kBiasedZero : 0) - kForm.offset * total;
    }
  }
  return most;
}

template <InputForm kForm>
QUERN_INLINE void round_block(const float* in, InputBlock<kForm.block, kForm.wide>& block) {
  // Compared as integers, sizes keep their order and NaN is the largest, so it reaches the scale and then the logits.
  Ints sizes{};
  for (int i = 0; i < kForm.block; i += kLanes) sizes = larger(sizes, load<Ints>(in + i) & 0x7FFFFFFF);
  const auto largest = bits_as<float>(largest_lane<FourInts>(sizes));
  const int most = round_to<kForm>(in, largest, 127, block);
  if (kForm.bounded && most > kMaxMeanCode * kForm.run / 2) {
    // The two roundings can add one to each code between them.
    const int top = 127 * (kMaxMeanCode - 1) * kForm.run / 2 / most;
    round_to<kForm>(in, largest, top, block);
  }
}

template <InputForm kForm>
void round_input(const float* in, int count, uint8_t* out, int64_t slice_stride) {
  for (int first = 0; first < count; first += kSliceColumns, out += slice_stride) {
    auto* block = reinterpret_cast<InputBlock<kForm.block, kForm.wide>*>(out);
    for (int i = first; i < std::min(first + kSliceColumns, count); i += kForm.block)
      round_block<kForm>(in + i, *block++);
  }
}
