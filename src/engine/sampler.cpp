#include "engine/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/same_math.h"

namespace quern {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();

// A number in [0, 1) from the SplitMix64 generator, which can jump to any place in its stream.
double uniform(uint64_t seed, uint64_t index) {
  const auto mix = [](uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  };
  return static_cast<double>(mix(mix(seed) + (index + 1) * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
}

bool more_probable(Candidate a, Candidate b) { return a.logit != b.logit ? a.logit > b.logit : a.token < b.token; }

void check_range(std::string_view name, float value, float low, float high, std::string_view wanted) {
  if (std::isnan(value) || value < low || value > high) fail("{} must be {}, not {}", name, wanted, value);
}

}  // namespace

// Written on the bits and without an early exit, so that it vectorises.
bool all_finite(std::span<const float> values) {
  constexpr uint32_t kExponent = 0x7F800000;
  constexpr uint32_t kExponentUnit = 0x00800000;
  uint32_t carries = 0;
  for (const float value : values) carries |= (std::bit_cast<uint32_t>(value) & kExponent) + kExponentUnit;
  return carries >> 31 == 0;
}

Sampler::Sampler(SamplingOptions options, int vocabulary) : options_(std::move(options)), vocabulary_(vocabulary) {
  check_range("the temperature", options_.temperature, -kLargest, kLargest, "a finite number");
  check_range("top-p", options_.top_p, 0, 1, "between 0 and 1");
  check_range("min-p", options_.min_p, 0, 1, "between 0 and 1");
  check_range("the repeat penalty", options_.repeat_penalty, std::numeric_limits<float>::min(), kLargest, "above 0");
  check_range("the frequency penalty", options_.frequency_penalty, -kLargest, kLargest, "a finite number");
  check_range("the presence penalty", options_.presence_penalty, -kLargest, kLargest, "a finite number");
  if (options_.penalty_window < -1) fail("the penalty window must be -1 or more, not {}", options_.penalty_window);
  for (const auto& [token, bias] : options_.logit_bias) {
    if (token < 0 || token >= vocabulary) fail("a logit bias names token {}, but there are {}", token, vocabulary);
    check_range("a logit bias", bias, -kInfinity, kInfinity, "a number");
  }
}

Token Sampler::sample(std::span<const float> logits, std::span<const Token> history, LogitMask* mask) {
  if (mask != nullptr && kept_by_top_k() == 1) {
    // The best token is usually allowed, and then the mask would change nothing.
    if (const Token best = sample(logits, history); mask->allows(best)) return best;
  }
  logits = adjust(logits, history, mask);
  keep_top_k(logits, kept_by_top_k() > 0 ? kept_by_top_k() : logits.size());
  if (candidates_.empty()) fail("the logit biases ban every token");
  if (candidates_.size() > 1) keep_nucleus(logits);
  return draw(history.size());
}

bool Sampler::penalises() const {
  return options_.repeat_penalty != 1 || options_.frequency_penalty != 0 || options_.presence_penalty != 0;
}

// A bias that lowers a token can let in one more from below.
int Sampler::top_k_needed() const {
  const bool raises = std::ranges::any_of(options_.logit_bias, [](const auto& bias) { return bias.second > 0; });
  const int64_t needed = kept_by_top_k() + std::ssize(options_.logit_bias);
  return penalises() || raises || kept_by_top_k() <= 0 || needed >= vocabulary_ ? 0 : needed;
}

Token Sampler::sample_among(std::span<const Candidate> candidates, size_t position) {
  candidates_.assign(candidates.begin(), candidates.end());
  for (const auto& [token, bias] : options_.logit_bias) {
    const auto found = std::ranges::find(candidates_, token, &Candidate::token);
    if (found != candidates_.end()) found->logit += bias;
  }
  std::ranges::sort(candidates_, more_probable);
  candidates_.resize(kept_by_top_k());
  if (candidates_.size() > 1) keep_nucleus({});
  return draw(position);
}

std::span<const float> Sampler::adjust(std::span<const float> logits, std::span<const Token> history, LogitMask* mask) {
  const bool penalised = penalises();
  if (!penalised && options_.logit_bias.empty() && mask == nullptr) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  if (mask != nullptr) mask->apply(adjusted_);
  for (const auto& [token, bias] : options_.logit_bias) adjusted_[token] = std::min(adjusted_[token] + bias, kLargest);
  if (!penalised) return adjusted_;

  if (options_.penalty_window >= 0) history = history.last(std::min<size_t>(history.size(), options_.penalty_window));
  recent_.assign(history.begin(), history.end());
  std::ranges::sort(recent_);
  for (auto run = recent_.begin(); run != recent_.end();) {
    const auto end = std::upper_bound(run, recent_.end(), *run);
    float& logit = adjusted_[*run];
    logit = logit > 0 ? logit / options_.repeat_penalty : logit * options_.repeat_penalty;
    logit -= static_cast<float>(end - run) * options_.frequency_penalty + options_.presence_penalty;
    logit = std::min(logit, kLargest);
    run = end;
  }
  return adjusted_;
}

// One pass with a rising threshold: once the list has been cut back a few times, hardly any logit passes it.
void Sampler::keep_top_k(std::span<const float> logits, size_t count) {
  const auto cut_back = [&] {
    std::nth_element(candidates_.begin(), candidates_.begin() + count - 1, candidates_.end(), more_probable);
    candidates_.resize(count);
  };
  float threshold = -kInfinity;
  if (count >= logits.size() && options_.min_p > 0) {
    // Without top-k, min-p's cut is made here as well, so that the whole vocabulary need not be sorted.
    threshold = std::nextafter(*std::ranges::max_element(logits) + static_cast<float>(same_math::log(options_.min_p)),
                               threshold);
  }
  candidates_.clear();
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] > threshold) [[unlikely]] {
      candidates_.push_back({logits[token], static_cast<Token>(token)});
      if (candidates_.size() < 2 * count) continue;
      cut_back();
      threshold = candidates_.back().logit;
    }
  }
  if (candidates_.size() > count) cut_back();
  std::ranges::sort(candidates_, more_probable);
}

// Top-p and min-p. Both see the probabilities of what top-k left, before the temperature. `logits` are read
// only if top-k has left everything.
void Sampler::keep_nucleus(std::span<const float> logits) {
  const double best = candidates_[0].logit;
  double wanted_mass = kInfinity;
  if (options_.top_p < 1) {
    double total = 0;
    if (options_.top_k > 0 && options_.top_k < vocabulary_) {
      for (const Candidate& candidate : candidates_) total += same_math::exp(candidate.logit - best);
    } else {
      constexpr double kNegligible = -30;  // a million such tokens weigh 1e-7 together
      for (const float logit : logits) total += logit - best > kNegligible ? same_math::exp(logit - best) : 0;
    }
    wanted_mass = total * options_.top_p;
  }
  size_t kept = 1;
  for (double mass = 1; kept < candidates_.size() && mass < wanted_mass; ++kept) {
    const double ratio = same_math::exp(candidates_[kept].logit - best);
    if (ratio < options_.min_p) break;
    mass += ratio;
  }
  candidates_.resize(kept);
}

Token Sampler::draw(uint64_t position) {
  if (candidates_.size() == 1) return candidates_[0].token;
  running_sums_.clear();
  double total = 0;
  for (const Candidate& candidate : candidates_) {
    total += same_math::exp((static_cast<double>(candidate.logit) - candidates_[0].logit) / options_.temperature);
    running_sums_.push_back(total);
  }
  const auto chosen = std::ranges::lower_bound(running_sums_, uniform(options_.seed, position) * total);
  return candidates_[chosen - running_sums_.begin()].token;
}

}  // namespace quern
