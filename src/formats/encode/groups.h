// What the searches share. A vector lane is a group, so four groups are searched at once with no sum across lanes, and
// the result is the same on every CPU.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/bits.h"
#include "base/half.h"
#include "formats/encode/search.h"

namespace quern::encode {

inline constexpr int kLanes = 4;
using Lanes = float __attribute__((vector_size(sizeof(float) * kLanes)));
using WholeLanes = int32_t __attribute__((vector_size(sizeof(int32_t) * kLanes)));

inline Lanes all(float value) { return Lanes{value, value, value, value}; }
inline Lanes lesser(Lanes a, Lanes b) { return a < b ? a : b; }
inline Lanes greater(Lanes a, Lanes b) { return a > b ? a : b; }
inline Lanes clamped(Lanes a, float least, float most) { return lesser(greater(a, all(least)), all(most)); }
inline Lanes magnitude(Lanes a) { return greater(a, -a); }
// Floats next to 1.5 * 2^23 are 1 apart, so the addition does the rounding.
inline Lanes rounded(Lanes a) { return (a + 0x1.8p23F) - 0x1.8p23F; }
inline float total(Lanes a) { return (a[0] + a[1]) + (a[2] + a[3]); }

// Zero where the divisor vanishes, as it does for a group of zeros.
inline Lanes ratio(Lanes a, Lanes b) {
  const WholeLanes usable = magnitude(b) > all(1e-30F);
  return usable ? a / (usable ? b : all(1)) : all(0);
}

// The nearest finite value of F16.
inline float as_half(float value) { return f16_to_float(float_to_f16(std::clamp(value, -65504.0F, 65504.0F))); }
inline Lanes as_half(Lanes a) { return Lanes{as_half(a[0]), as_half(a[1]), as_half(a[2]), as_half(a[3])}; }

// The same for a super-block's scale, its `unit`. F16 is coarse near zero, where rounding down would put the largest
// group out of range.
inline float as_unit(float value) {
  const float half = as_half(value);
  return std::abs(half) < 0.99F * std::abs(value) ? as_half(half + std::copysign(0x1p-24F, value)) : half;
}

// Four groups side by side.
struct Quad {
  int size;
  Lanes weights[32];
  Lanes costs[32];  // of a squared error in each weight
  Lanes least;
  Lanes most;
  Lanes total_cost;
};

// A super-block of weights, with groups of zeros to fill its last quad.
class Quads {
 public:
  Quads(int group, std::span<const float> weights, const float* costs);

  int size() const { return size_; }
  const Quad& operator[](int index) const { return quads_[index]; }

 private:
  int size_;
  Quad quads_[kMaxGroups / kLanes];
};

// Sums over a group, each term times its cost. A `miss` is a weight minus its dequantized value. They give the error of
// one choice of scale, and by least squares the best scale for the same codes.
struct Sums {
  Lanes miss_miss = {};
  Lanes miss_level = {};
  Lanes level_level = {};
  Lanes miss = {};
  Lanes level = {};
};

inline void store(std::array<float, kMaxGroups>& values, int quad, Lanes lanes) {
  for (int lane = 0; lane < kLanes; ++lane) values[quad * kLanes + lane] = lanes[lane];
}

// Sets the codes of quad number `index`. `code_of` turns four weights into four codes.
template <class CodeOf>
void store_codes(Fit& fit, int index, const Quad& quad, const CodeOf& code_of) {
  const int size = quad.size;
  uint8_t* first = &fit.codes[index * kLanes * size];
  for (int i = 0; i < size; i += 4) {
    const Lanes* weights = &quad.weights[i];
    const WholeLanes words =
        code_of(weights[0]) | code_of(weights[1]) << 8 | code_of(weights[2]) << 16 | code_of(weights[3]) << 24;
    for (int lane = 0; lane < kLanes; ++lane) write_as<int32_t>(first + lane * size + i, words[lane]);
  }
}

}  // namespace quern::encode
