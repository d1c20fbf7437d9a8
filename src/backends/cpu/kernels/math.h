// Functions of vectors, made of operations that every ISA rounds alike.
#pragma once

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Floats of this size are one apart, so adding it rounds to a whole number, which then stands in the low bits.
constexpr float kRounder = 0x1.8p23F;

// The last vector of a row is cut off at `left` floats; the lanes beyond read as zero.
QUERN_INLINE Floats load_up_to(const float* from, int left) {
  return left >= kLanes ? load(from) : load_first(from, left);
}

QUERN_INLINE void store_up_to(float* to, Floats floats, int left) {
  if (left >= kLanes) return store(to, floats);
  store_first(to, floats, left);
}

// Good to 2 units in the last place. Below -60 it gives zero, so that no later product is subnormal and slow. Several
// vectors take each step together, since one alone would mostly wait for its last result.
template <int kCount>
QUERN_INLINE void exp_each(Floats (&x)[kCount]) {
  Floats shifted[kCount];
  Floats rest[kCount];
  Floats sum[kCount];
  QUERN_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Floats held = larger(splat(-60), smaller(splat(88), x[i]));
    shifted[i] = fma(held, splat(1.44269504F), splat(kRounder));
    const Floats doublings = shifted[i] - kRounder;
    // ln 2 in two parts, the first short enough for its product to be exact.
    rest[i] = fma(doublings, splat(-1.42860677e-6F), fma(doublings, splat(-0.693145752F), held));
    sum[i] = splat(1.0F / 720);
  }
  QUERN_UNROLL
  for (const float coefficient : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    QUERN_UNROLL
    for (int i = 0; i < kCount; ++i) sum[i] = fma(sum[i], rest[i], splat(coefficient));
  }
  QUERN_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const auto power = bits_as<Floats>((bits_as<Words>(shifted[i]) + 127) << 23);
    x[i] = x[i] < -60 ? Floats{} : sum[i] * power;
  }
}

QUERN_INLINE Floats exp(Floats x) {
  Floats one[1] = {x};
  exp_each(one);
  return one[0];
}

// x * sigmoid(y). The cap keeps the result from being subnormal.
QUERN_INLINE Floats times_sigmoid(Floats x, Floats y) { return x / (1 + exp(smaller(splat(60), -y))); }

QUERN_INLINE Floats tanh(Floats x) { return 1 - times_sigmoid(splat(2), -2 * x); }

// 0.5 x (1 + tanh(u)) = x sigmoid(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
QUERN_INLINE Floats gelu(Floats x) {
  return times_sigmoid(x, x * fma(x * x, splat(0.0713548163F), splat(1.59576912F)));
}

// x times the normal distribution function, whose tail is Abramowitz and Stegun's 7.1.26. That is good to 1e-7.
QUERN_INLINE Floats gelu_erf(Floats x) {
  const Floats t = 1 / fma(larger(-x, x), splat(0.231641888F), splat(1));
  Floats sum = splat(0.5307027145F);
  QUERN_UNROLL
  for (const float coefficient : {-0.7265760135F, 0.7107068705F, -0.142248368F, 0.127414796F})
    sum = fma(sum, t, splat(coefficient));
  const Floats tail = sum * t * exp(x * x * -0.5F);
  return x * (x < 0 ? tail : 1 - tail);
}

// NaN stays NaN.
QUERN_INLINE Floats clamp(Floats x, float low, float high) { return larger(splat(low), smaller(splat(high), x)); }

// max(x, 0) + log(1 + u) with u = exp(-|x|). The logarithm is 2 (z + z^3/3 + z^5/5 + ...) with z = u / (2 + u) <= 1/3.
QUERN_INLINE Floats softplus(Floats x) {
  const Floats u = exp(smaller(x, -x));
  const Floats z = u / (2 + u);
  const Floats square = z < 1e-6F ? Floats{} : z * z;
  Floats sum = splat(2.0F / 13);
  QUERN_UNROLL
  for (const float coefficient : {2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F})
    sum = fma(sum, square, splat(coefficient));
  return fma(sum, z, larger(Floats{}, x));
}

// A sum across lanes is defined on 16 of them, whatever the ISA's width.
constexpr int kParts = 16 / kLanes;
using FourFloats = float __attribute__((vector_size(16)));
using FourInts = int32_t __attribute__((vector_size(16)));

// Lane i meets lane i + 8, then i + 4, i + 2 and i + 1.
QUERN_INLINE float sum_of_lanes(const Floats (&parts)[kParts]) {
  FourFloats quarters[4];
  __builtin_memcpy(quarters, parts, sizeof quarters);
  const FourFloats four = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
  return (four[0] + four[2]) + (four[1] + four[3]);
}

// Integers, or floats without NaN, for which the order does not matter.
template <class Four, class Vector>
QUERN_INLINE auto largest_lane(Vector vector) {
  Four quarters[kLanes / 4];
  store(quarters, vector);
  Four four = quarters[0];
  QUERN_UNROLL
  for (int i = 1; i < kLanes / 4; ++i) four = larger(four, quarters[i]);
  four = larger(four, __builtin_shufflevector(four, four, 2, 3, 0, 1));
  return larger(four[0], four[1]);
}

// Lane j of the result is the sum of lanes j, j + 4, ...
QUERN_INLINE FourInts fold_to_four(Ints ints) {
  FourInts quarters[kLanes / 4];
  store(quarters, ints);
  FourInts four = quarters[0];
  QUERN_UNROLL
  for (int i = 1; i < kLanes / 4; ++i) four += quarters[i];
  return four;
}
