// Turns keys and values into the forms of a page, and a page into what attention's GEMMs read. See ../kv_pages.h.
#pragma once

#include "backends/cpu/kernels/math.h"

void expand_keys(const int8_t* codes, const uint16_t* scales, int width, float* out) {
  for (int first = 0; first < width; first += 32, scales += kPageTokens) {
    Floats factors[kPageTokens / kLanes];
    QUERN_UNROLL
    for (int v = 0; v < kPageTokens / kLanes; ++v) factors[v] = load_f16(scales + v * kLanes);
    for (int feature = first; feature < std::min(first + 32, width); ++feature) {
      QUERN_UNROLL
      for (const Floats& factor : factors) {
        store(out, to_floats(load_signed_bytes(codes)) * factor);
        codes += kLanes;
        out += kLanes;
      }
    }
  }
}

void expand_values(const int8_t* codes, const uint16_t* scales, int width, int tokens, float* out) {
  for (int token = 0; token < tokens; ++token, codes += width, out += width) {
    for (int first = 0; first < width; first += 32) {
      const float factor = f16_to_float(*scales++);
      for (int i = first; i < std::min(first + 32, width); i += kLanes)
        store(out + i, to_floats(load_signed_bytes(codes + i)) * factor);
    }
  }
}

// Both halves of kLanes bytes, which go `distance` floats apart. Each half is left at the top of a number, where it has
// its sign, and the scale makes up for that exactly.
QUERN_INLINE void expand_nibbles(const int8_t* codes, Floats scale, float* out, int distance) {
  const Ints bytes = load_signed_bytes(codes);
  store(out, to_floats(bits_as<Ints>(bits_as<Words>(bytes) << 28)) * (scale * 0x1p-28F));
  store(out + distance, to_floats(bytes & -16) * (scale * 0x1p-4F));
}

void expand_q4_keys(const int8_t* codes, const uint16_t* scales, int width, float* out) {
  constexpr int kHalf = kKvBlock / 2 * kPageTokens;
  for (int first = 0; first < width; first += kKvBlock, scales += kPageTokens, codes += kHalf, out += 2 * kHalf) {
    for (int token = 0; token < kPageTokens; token += kLanes) {
      const Floats scale = load_f16(scales + token);
      for (int i = token; i < kHalf; i += kPageTokens) expand_nibbles(codes + i, scale, out + i, kHalf);
    }
  }
}

void expand_q4_values(const int8_t* codes, const uint16_t* scales, int width, int tokens, float* out) {
  for (int first = 0; first < width / kKvBlock * tokens; first += kLanes) {
    float factors[kLanes];
    store(factors, load_f16(scales + first));
    for (const float factor : factors) {
      QUERN_UNROLL
      for (int i = 0; i < kKvBlock / 2; i += kLanes) expand_nibbles(codes + i, splat(factor), out + i, kKvBlock / 2);
      codes += kKvBlock / 2;
      out += kKvBlock;
    }
  }
}

// A block is two halves of 16 logical lanes.
using BlockHalves = Floats[2][kParts];

QUERN_INLINE float block_dot(const BlockHalves& a, const BlockHalves& b) {
  Floats sums[kParts];
  QUERN_UNROLL
  for (int part = 0; part < kParts; ++part) sums[part] = fma(a[0][part], b[0][part], a[1][part] * b[1][part]);
  return sum_of_lanes(sums);
}

QUERN_INLINE void round_to_levels(const BlockHalves& x, float factor, BlockHalves& levels) {
  QUERN_UNROLL
  for (int i = 0; i < 2 * kParts; ++i)
    levels[i / kParts][i % kParts] = clamp(x[i / kParts][i % kParts] * factor, -8, 7) + kRounder - kRounder;
}

void to_q4(const float* in, int width, int8_t* codes, uint16_t* scales) {
  constexpr float kMaxF16 = 65504;
  for (const float* end = in + width; in < end; in += kKvBlock, codes += kKvBlock / 2) {
    BlockHalves x;
    Floats most = {};
    Floats least = {};
    QUERN_UNROLL
    for (int i = 0; i < 2 * kParts; ++i) {
      const Floats given = load(in + i * kLanes);
      // As in to_f16, infinity becomes NaN. That ends up in the scale.
      const Floats held = clamp(given, -8 * kMaxF16, 8 * kMaxF16) + given * splat(0);
      x[i / kParts][i % kParts] = held;
      most = larger(held, most);
      least = smaller(held, least);
    }
    const float top = largest_lane<FourFloats>(most);
    const float bottom = largest_lane<FourFloats>(-least);
    const float inverse = larger(top, bottom) < 1e-10F ? 0 : 1 / (top > bottom ? top : -bottom);

    BlockHalves levels;
    float best_factor = 0;
    float best_fit = 0;
    for (const float level : kExtremeLevels) {
      round_to_levels(x, level * inverse, levels);
      const float overlap = block_dot(x, levels);
      const float fit = overlap * overlap / larger(block_dot(levels, levels), 1.0F);
      best_factor = fit > best_fit ? level * inverse : best_factor;
      best_fit = larger(fit, best_fit);
    }
    round_to_levels(x, best_factor, levels);
    const float scale = block_dot(x, x) / (best_factor == 0 ? kInfinity : block_dot(x, levels));
    *scales++ = float_to_f16(larger(-kMaxF16, smaller(kMaxF16, scale)));
    QUERN_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const Words both =
          bits_as<Words>(levels[1][part] + kRounder) << 28 | (bits_as<Words>(levels[0][part] + kRounder) & 15) << 24;
      store_signed_bytes(codes + part * kLanes, bits_as<Ints>(both) >> 24);
    }
  }
}

// Within each 16 bytes, alternates the elements of a's and b's first or second halves. That is one instruction.
template <int kSide, int kHalf, class Vector, int... kIndex>
QUERN_INLINE Vector alternate(Vector a, Vector b, std::integer_sequence<int, kIndex...> /*elements*/) {
  constexpr int kCount = sizeof...(kIndex);
  return __builtin_shufflevector(
      a, b, (kIndex / kSide * kSide + kIndex % kSide / 2 + kHalf * kSide / 2 + kIndex % 2 * kCount)...);
}

// Each 16 bytes of kSide vectors hold a square, and three or two perfect shuffles transpose them all.
template <class Vector, int kElementBytes>
void transpose_page(const void* in, int features, void* out) {
  constexpr int kSide = 16 / kElementBytes;
  constexpr int kCount = kLanes * 4 / kElementBytes;
  constexpr auto kElements = std::make_integer_sequence<int, kCount>{};
  const int64_t out_stride = features * kElementBytes;
  for (int feature = 0; feature < features; feature += kSide) {
    for (int token = 0; token < kPageTokens; token += kCount) {
      const auto* from = static_cast<const uint8_t*>(in) + (feature * kPageTokens + token) * kElementBytes;
      Vector rows[kSide];
      QUERN_UNROLL
      for (int i = 0; i < kSide; ++i) rows[i] = load<Vector>(from + i * kPageTokens * kElementBytes);
      QUERN_UNROLL
      for (int turn = 0; turn < (kSide == 8 ? 3 : 2); ++turn) {
        Vector mixed[kSide];
        QUERN_UNROLL
        for (int i = 0; i < kSide / 2; ++i) {
          mixed[2 * i] = alternate<kSide, 0>(rows[i], rows[i + kSide / 2], kElements);
          mixed[2 * i + 1] = alternate<kSide, 1>(rows[i], rows[i + kSide / 2], kElements);
        }
        QUERN_UNROLL
        for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
      }
      uint8_t* to = static_cast<uint8_t*>(out) + token * out_stride + feature * kElementBytes;
      QUERN_UNROLL
      for (int i = 0; i < kSide; ++i) {
        FourInts squares[kLanes / 4];
        store(squares, rows[i]);
        QUERN_UNROLL
        for (int square = 0; square < kLanes / 4; ++square)
          store(to + (square * kSide + i) * out_stride, squares[square]);
      }
    }
  }
}
