// Activations and norms.
#pragma once

#include "backends/gpu/kernels/lanes.h"

namespace quern::gpu {

// Stands for minus infinity, without making NaN of a difference.
inline constexpr float kLowest = -3e38F;
// Floats of this size are one apart, so adding it rounds to a whole number, which then stands in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr int kRounderBits = 0x4B400000;

inline constexpr float kLog2E = 1.44269504F;

QUERN_DEVICE float sigmoid(float x) { return fast_inverse(1 + fast_exp2(-kLog2E * x)); }
QUERN_DEVICE float silu(float x) { return x * sigmoid(x); }
QUERN_DEVICE float softplus(float x) { return x > 20 ? x : log1pf(expf(x)); }

// A NaN stays one, which fminf and fmaxf would not let it.
QUERN_DEVICE float at_most(float x, float limit) { return x > limit ? limit : x; }
QUERN_DEVICE float clamped(float x, float limit) { return -at_most(-at_most(x, limit), limit); }

QUERN_DEVICE float activate(float x, ActivationArgs activation) {
  const float limit = activation.limit;
  switch (activation.kind) {
    case ActivationArgs::kNone: break;
    case ActivationArgs::kSilu: return silu(x);
    // 0.5 (1 + tanh(u)) = sigmoid(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
    case ActivationArgs::kGelu: return x * sigmoid(x * fmaf(x * x, 0.0713548163F, 1.59576912F));
    case ActivationArgs::kSigmoid: return sigmoid(x);
    case ActivationArgs::kSoftCap:
    case ActivationArgs::kSitu:
      return limit * tanhf(x / limit) * (activation.kind == ActivationArgs::kSitu ? sigmoid(x) : 1);
    case ActivationArgs::kGeluErf: return 0.5F * x * (1 + erff(0.707106781F * x));
    case ActivationArgs::kReluSquared: return x < 0 ? 0 : x * x;
    case ActivationArgs::kSoftplus: return softplus(x);
    case ActivationArgs::kClamp: return clamped(x, limit);
    case ActivationArgs::kClampedSilu: return silu(at_most(x, limit));
    case ActivationArgs::kOaiGate: return at_most(x, limit) * sigmoid(1.702F * at_most(x, limit));
    case ActivationArgs::kOaiUp: return clamped(x, limit) + 1;
  }
  return x;
}

// Every matmul kernel has this, so the rarer kinds are written once and the four numbers rotate through them.
QUERN_DEVICE Four activate(Four x, ActivationArgs activation) {
  if (activation.kind == ActivationArgs::kNone) return x;
  if (activation.kind == ActivationArgs::kSilu) return {{silu(x.at[0]), silu(x.at[1]), silu(x.at[2]), silu(x.at[3])}};
  QUERN_ROLLED
  for (int i = 0; i < 4; ++i) x = {{x.at[1], x.at[2], x.at[3], activate(x.at[0], activation)}};
  return x;
}

QUERN_DEVICE Four times(const Four& a, const Four& b) {
  return {{a.at[0] * b.at[0], a.at[1] * b.at[1], a.at[2] * b.at[2], a.at[3] * b.at[3]}};
}
QUERN_DEVICE Four times(const Four& a, float b) { return times(a, {{b, b, b, b}}); }
QUERN_DEVICE Four plus(const Four& a, const Four& b) {
  return {{a.at[0] + b.at[0], a.at[1] + b.at[1], a.at[2] + b.at[2], a.at[3] + b.at[3]}};
}

// Compared as integers, sizes keep their order and NaN is the largest, so it reaches a scale and then the logits.
QUERN_DEVICE int size_bits(float x) { return __float_as_int(x) & 0x7FFFFFFF; }
QUERN_DEVICE float inverse_or_zero(float scale) { return scale > 1e-30F ? fast_inverse(scale) : 0; }
QUERN_DEVICE int rounded(float x) { return static_cast<int8_t>(__float_as_int(x + kRounder)); }

// A row, or run number `run` of one, seen through a norm. All the team's threads make it together.
class Normed {
 public:
  template <class Team>
  QUERN_DEVICE Normed(const float* row, int width, const NormArgs& norm, Team&& team, int run = 0)
      : row_(row), weight_(norm.weight), bias_(norm.bias) {
    if (!norm.present) return;
    if (norm.per_run) first_weight_ = run * width;
    if (norm.center) {
      for (int i = team.rank(); i < width; i += team.kSize) mean_ += row[i];
      mean_ = team.sum(mean_) / width;
    }
    float squares = 0;
    for (int i = team.rank(); i < width; i += team.kSize) squares = fmaf(row[i] - mean_, row[i] - mean_, squares);
    factor_ = 1 / sqrtf(team.sum(squares) / width + norm.epsilon);
  }

  QUERN_DEVICE float operator[](int i) const {
    const float x = (row_[i] - mean_) * factor_ * (weight_ != nullptr ? weight_[first_weight_ + i] : 1);
    return bias_ != nullptr ? x + bias_[first_weight_ + i] : x;
  }

 private:
  const float* row_;
  const float* weight_;
  const float* bias_;
  int first_weight_ = 0;
  float mean_ = 0;
  float factor_ = 1;
};

}  // namespace quern::gpu
