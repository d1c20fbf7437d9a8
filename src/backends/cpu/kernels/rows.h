// Kernels on one token's row of floats.
#pragma once

#include "backends/cpu/kernels/math.h"

float dot(const float* a, const float* b, int count) {
  Floats sums[kParts] = {};
  for (int start = 0; start < count; start += 16) {
    QUERN_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const int i = std::min(start + part * kLanes, count);
      sums[part] = fma(load_up_to(a + i, count - i), load_up_to(b + i, count - i), sums[part]);
    }
  }
  return sum_of_lanes(sums);
}

float sum(const float* in, int count) {
  Floats sums[kParts] = {};
  for (int i = 0; i < count; i += kLanes) sums[i / kLanes % kParts] += load_up_to(in + i, count - i);
  return sum_of_lanes(sums);
}

void normalize(const float* in, int count, const NormWeights& norm, float* out) {
  if (norm.center) {
    const float mean = sum(in, count) / count;
    for (int i = 0; i < count; i += kLanes) store_up_to(out + i, load_up_to(in + i, count - i) - mean, count - i);
    in = out;
  }
  const float factor = 1 / std::sqrt(dot(in, in, count) / count + norm.epsilon);
  const float* weight = norm.weight;
  const float* bias = norm.bias;
  for (int i = 0; i < count; i += kLanes) {
    Floats x = load_up_to(in + i, count - i) * factor;
    if (weight != nullptr) x *= load_up_to(weight + i, count - i);
    if (bias != nullptr) x += load_up_to(bias + i, count - i);
    store_up_to(out + i, x, count - i);
  }
}

template <Activation::Kind kKind>
void activate_as(const float* in, int count, float limit, float* out) {
  for (int i = 0; i < count; i += kLanes) {
    const Floats x = load_up_to(in + i, count - i);
    Floats y = x;
    if constexpr (kKind == Activation::kSilu) y = times_sigmoid(x, x);
    if constexpr (kKind == Activation::kGelu) y = gelu(x);
    if constexpr (kKind == Activation::kSigmoid) y = times_sigmoid(splat(1), x);
    if constexpr (kKind == Activation::kSoftCap || kKind == Activation::kSitu) y = limit * tanh(x * (1 / limit));
    if constexpr (kKind == Activation::kSitu) y = times_sigmoid(y, x);
    if constexpr (kKind == Activation::kGeluErf) y = gelu_erf(x);
    if constexpr (kKind == Activation::kReluSquared) y = x < 0 ? Floats{} : x * x;
    if constexpr (kKind == Activation::kSoftplus) y = softplus(x);
    if constexpr (kKind == Activation::kClamp) y = clamp(x, -limit, limit);
    if constexpr (kKind == Activation::kOaiUp) y = clamp(x, -limit, limit) + 1;
    if constexpr (kKind == Activation::kClampedSilu || kKind == Activation::kOaiGate) {
      y = smaller(splat(limit), x);
      y = times_sigmoid(y, kKind == Activation::kOaiGate ? y * 1.702F : y);
    }
    store_up_to(out + i, y, count - i);
  }
}

template <int... kKind>
constexpr auto activations(std::integer_sequence<int, kKind...> /*kinds*/) {
  return std::array{activate_as<static_cast<Activation::Kind>(kKind)>...};
}

void activate(const float* in, int count, Activation activation, float* out) {
  static constexpr auto kByKind = activations(std::make_integer_sequence<int, Activation::kKinds>{});
  kByKind[activation.kind](in, count, activation.limit, out);
}

void exp_row(const float* in, int count, float* out) {
  for (int i = 0; i < count; i += kLanes) store_up_to(out + i, exp(load_up_to(in + i, count - i)), count - i);
}

void add(const float* a, const float* b, int count, float* out) {
  for (int i = 0; i < count; i += kLanes)
    store_up_to(out + i, load_up_to(a + i, count - i) + load_up_to(b + i, count - i), count - i);
}

void multiply(const float* a, const float* b, int count, float* out) {
  for (int i = 0; i < count; i += kLanes)
    store_up_to(out + i, load_up_to(a + i, count - i) * load_up_to(b + i, count - i), count - i);
}

void multiply_add(const float* a, const float* b, const float* plus, int count, float* out) {
  for (int i = 0, left = count; left > 0; i += kLanes, left -= kLanes) {
    store_up_to(out + i, fma(load_up_to(a + i, left), load_up_to(b + i, left), load_up_to(plus + i, left)), left);
  }
}

void scale(const float* in, float factor, int count, float* out) {
  for (int i = 0; i < count; i += kLanes) store_up_to(out + i, load_up_to(in + i, count - i) * factor, count - i);
}

void scale_add(const float* in, float factor, const float* plus, int count, float* out) {
  for (int i = 0, left = count; left > 0; i += kLanes, left -= kLanes) {
    store_up_to(out + i, fma(load_up_to(in + i, left), splat(factor), load_up_to(plus + i, left)), left);
  }
}

// For short rows, such as a router's.
void softmax(const float* in, int count, float* out) {
  const float largest = *std::max_element(in, in + count);
  for (int i = 0; i < count; i += kLanes) store_up_to(out + i, exp(load_up_to(in + i, count - i) - largest), count - i);
  scale(out, 1 / sum(out, count), count, out);
}

// Lanes that lie kDistance apart become their sum and their difference.
template <int kDistance, int... kLane>
QUERN_INLINE Floats butterflies(Floats x, std::integer_sequence<int, kLane...> /*lanes*/) {
  const Floats partner = __builtin_shufflevector(x, x, ((kLane ^ kDistance) % kLanes)...);
  return partner + ((lane_numbers() & kDistance) == 0 ? x : -x);
}

// Every ISA takes the distances in rising order.
void hadamard(float* x, int count, int block) {
  constexpr auto kAllLanes = std::make_integer_sequence<int, kLanes>{};
  const float factor = 1 / std::sqrt(static_cast<float>(block));
  for (int i = 0; i < count; i += kLanes) {
    Floats some = load_up_to(x + i, count - i) * factor;
    if (block > 1) some = butterflies<1>(some, kAllLanes);
    if (block > 2) some = butterflies<2>(some, kAllLanes);
    if (kLanes > 4 && block > 4) some = butterflies<4>(some, kAllLanes);
    if (kLanes > 8 && block > 8) some = butterflies<8>(some, kAllLanes);
    store_up_to(x + i, some, count - i);
  }
  for (int distance = kLanes; distance < block; distance *= 2) {
    for (int first = 0; first < count; first += 2 * distance) {
      for (int i = first; i < first + distance; i += kLanes) {
        const Floats low = load(x + i);
        const Floats high = load(x + i + distance);
        store(x + i, low + high);
        store(x + i + distance, low - high);
      }
    }
  }
}

void to_f16(const float* in, int count, uint16_t* out) {
  constexpr float kMaxF16 = 65504;
  for (int i = 0; i < count; i += kLanes) {
    const Floats given = load_up_to(in + i, count - i);
    // Multiplying by zero turns infinity, which only a damaged model gives, into NaN. Clamping it would hide the
    // damage.
    const Floats held = larger(splat(-kMaxF16), smaller(splat(kMaxF16), given)) + given * splat(0);
    if (count - i >= kLanes) {
      store_f16(out + i, held);
    } else {
      uint16_t last[kLanes];
      store_f16(last, held);
      std::memcpy(out + i, last, (count - i) * sizeof(uint16_t));
    }
  }
}

void rope_adjacent(float* x, const float* cos, const float* sin, int count) {
  for (int i = 0, left = count; left > 0; i += kLanes, left -= kLanes) {
    const Floats own = load_up_to(x + i, left);
    const auto partner = bits_as<Floats>(bits_as<Pairs>(own) << 32 | bits_as<Pairs>(own) >> 32);
    store_up_to(x + i, fma(own, load_up_to(cos + i, left), partner * load_up_to(sin + i, left)), left);
  }
}

void rope_neox(float* x, const float* cos, const float* sin, int count) {
  for (int i = 0, j = count / 2, left = count / 2; left > 0; i += kLanes, j += kLanes, left -= kLanes) {
    const Floats first = load_up_to(x + i, left);
    const Floats second = load_up_to(x + j, left);
    store_up_to(x + i, fma(first, load_up_to(cos + i, left), second * load_up_to(sin + i, left)), left);
    store_up_to(x + j, fma(second, load_up_to(cos + j, left), first * load_up_to(sin + j, left)), left);
  }
}
