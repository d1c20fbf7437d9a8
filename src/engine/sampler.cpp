#include "engine/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>

#include "base/error.h"
#include "base/same_math.h"
#include "engine/sampling/infill.h"
#include "engine/sampling/penalties.h"

namespace quern {
namespace {

using Stage = SamplerStage;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();
// XTC's chance must not depend on the draw, so it has a stream of its own.
constexpr uint64_t kXtcStream = 0x5854435854435854;

// A number in [0, 1) from the SplitMix64 generator, which can jump to any place in its stream.
double uniform(uint64_t seed, uint64_t index) {
  const auto mix = [](uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  };
  return static_cast<double>(mix(mix(seed) + (index + 1) * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
}

bool is_penalty(Stage stage) { return stage == Stage::kPenalties || stage == Stage::kDry; }

bool keeps_the_likeliest(Stage stage) {
  return !is_penalty(stage) && stage != Stage::kTypical && stage != Stage::kXtc && stage != Stage::kInfill;
}

// Removes `stage` from the front of `stages`, if it is there.
bool take(std::span<const Stage>& stages, Stage stage) {
  if (stages.empty() || stages.front() != stage) return false;
  stages = stages.subspan(1);
  return true;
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

Sampler::Sampler(SamplingOptions options, int vocabulary, std::shared_ptr<SamplerState> state)
    : options_(std::move(options)),
      vocabulary_(vocabulary),
      top_k_(options_.top_k),
      state_(state ? std::move(state) : std::make_shared<SamplerState>()),
      next_state_(*state_) {
  options_.check(vocabulary);
  plan_stages();
}

void Sampler::plan_stages() {
  if (options_.mirostat != 0) {
    options_.order = {Stage::kTemperature};
    options_.dynatemp_range = 0;
  }
  adaptive_ = options_.adaptive_target >= 0 && std::ranges::count(options_.order, Stage::kAdaptiveP) > 0;
  std::ranges::copy_if(options_.order, std::back_inserter(stages_), [this](Stage stage) { return has_effect(stage); });

  const auto filters = std::ranges::find_if_not(stages_, is_penalty);
  greedy_ = std::any_of(filters, std::find_if_not(filters, stages_.end(), keeps_the_likeliest), [this](Stage stage) {
    return (stage == Stage::kTopK && top_k_ == 1) ||
           (stage == Stage::kTemperature && options_.temperature <= 0 && options_.dynatemp_range <= 0);
  });
  if (!greedy_) return;
  stages_.erase(filters, stages_.end());
  stages_.push_back(Stage::kTopK);
  top_k_ = 1;
}

bool Sampler::has_effect(Stage stage) const {
  switch (stage) {
    case Stage::kPenalties:
      return options_.repeat_penalty != 1 || options_.frequency_penalty != 0 || options_.presence_penalty != 0;
    case Stage::kDry: return options_.dry_multiplier != 0 && options_.dry_base >= 1 && options_.dry_window != 0;
    case Stage::kTopNSigma: return options_.top_n_sigma > 0;
    case Stage::kTopK: return options_.top_k > 0 && options_.top_k < vocabulary_;
    case Stage::kTypical: return options_.typical_p < 1;
    case Stage::kTopP: return options_.top_p < 1;
    case Stage::kMinP: return options_.min_p > 0;
    case Stage::kXtc: return options_.xtc_probability > 0 && options_.xtc_threshold <= 0.5F;
    case Stage::kTemperature: return options_.temperature != 1 || options_.dynatemp_range > 0;
    case Stage::kInfill: return options_.texts != nullptr;
    case Stage::kAdaptiveP: break;  // it is part of the draw
  }
  return false;
}

Token Sampler::sample(std::span<const float> logits, std::span<const Token> history, LogitMask* mask) {
  if (mask != nullptr && greedy_) {
    // The best token is usually allowed, and then the mask would change nothing.
    if (const Token best = sample(logits, history); mask->allows(best)) return best;
  }
  Stages stages = stages_;
  logits = adjust(logits, history, mask, stages);
  const std::optional<Token> eos = options_.texts != nullptr ? options_.texts->eos : std::nullopt;
  may_end_ = eos && *eos < std::ssize(logits) && logits[*eos] > -kInfinity;
  select(logits, stages);
  for (const Stage stage : stages) apply(stage, history, history.size());
  return draw(history.size());
}

// A bias that lowers a token can let in one more from below.
int Sampler::top_k_needed() const {
  const bool raises = std::ranges::any_of(options_.logit_bias, [](const auto& bias) { return bias.second > 0; });
  const bool needs_more =
      std::ranges::any_of(stages_, [](Stage stage) { return is_penalty(stage) || stage == Stage::kInfill; });
  if (raises || needs_more || stages_.empty() || stages_.front() != Stage::kTopK) return 0;
  const int64_t needed = top_k_ + std::ssize(options_.logit_bias);
  return needed < vocabulary_ ? needed : 0;
}

Token Sampler::sample_among(std::span<const Candidate> candidates, size_t position) {
  std::vector<Candidate> biased(candidates.begin(), candidates.end());
  for (const auto& [token, bias] : options_.logit_bias) {
    const auto found = std::ranges::find(biased, token, &Candidate::token);
    if (found != biased.end()) found->logit += bias;
  }
  candidates_.assign(std::move(biased));
  for (const Stage stage : stages_) apply(stage, {}, position);
  return draw(position);
}

// Applies the mask, the biases, and the penalties at the front of `stages`, which it removes.
std::span<const float> Sampler::adjust(std::span<const float> logits, std::span<const Token> history, LogitMask* mask,
                                       Stages& stages) {
  const auto penalty_is_next = [&stages] { return !stages.empty() && is_penalty(stages.front()); };
  if (!penalty_is_next() && options_.logit_bias.empty() && mask == nullptr) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  if (mask != nullptr) mask->apply(adjusted_);
  for (const auto& [token, bias] : options_.logit_bias) adjusted_[token] = std::min(adjusted_[token] + bias, kLargest);
  for (; penalty_is_next(); stages = stages.subspan(1)) penalise(stages.front(), history);
  return adjusted_;
}

void Sampler::penalise(Stage stage, std::span<const Token> history) {
  (stage == Stage::kDry ? apply_dry : apply_penalties)(options_, history, adjusted_);
}

// Lists the candidates. The filters at the front of `stages` are applied meanwhile and removed, which usually spares
// sorting the whole vocabulary.
void Sampler::select(std::span<const float> logits, Stages& stages) {
  const bool by_sigma = take(stages, Stage::kTopNSigma);
  const bool by_top_k = take(stages, Stage::kTopK);
  const bool is_whole = !by_sigma && !by_top_k;
  const bool by_top_p = is_whole && take(stages, Stage::kTopP);
  float floor = by_sigma ? sigma_floor(logits, options_.top_n_sigma) : -kInfinity;
  if (is_whole && !stages.empty() && stages.front() == Stage::kMinP && options_.min_keep <= 1)
    floor = *std::ranges::max_element(logits) + static_cast<float>(same_math::log(options_.min_p));
  candidates_.select(logits, by_top_k ? top_k_ : logits.size(), floor);
  if (candidates_.size() == 0) fail("the logit biases ban every token");
  if (by_top_p) candidates_.keep_top_p(options_.top_p, std::max(options_.min_keep, 0), total_weight(logits));
}

void Sampler::apply(Stage stage, std::span<const Token> history, size_t position) {
  if (candidates_.size() == 1) return;
  const size_t min_keep = std::max(options_.min_keep, 0);
  switch (stage) {
    case Stage::kPenalties:
    case Stage::kDry:
      adjusted_.resize(vocabulary_);
      return candidates_.rescore(adjusted_, [&] { penalise(stage, history); });
    case Stage::kTopNSigma: return candidates_.keep_top_n_sigma(options_.top_n_sigma);
    case Stage::kTopK: return candidates_.keep_top_k(top_k_);
    case Stage::kTypical: return candidates_.keep_typical(options_.typical_p, min_keep);
    case Stage::kTopP: return candidates_.keep_top_p(options_.top_p, min_keep);
    case Stage::kMinP: return candidates_.keep_min_p(options_.min_p, min_keep);
    case Stage::kXtc:
      if (uniform(options_.seed ^ kXtcStream, position) >= options_.xtc_probability) return;
      return candidates_.exclude_top_choices(options_.xtc_threshold, min_keep);
    case Stage::kTemperature: return candidates_.apply_temperature(temperature());
    case Stage::kInfill: return keep_for_infill(candidates_, *options_.texts, may_end_);
    case Stage::kAdaptiveP: return;
  }
}

// A dynamic temperature rises with the entropy, as a share of the most that so many candidates could have.
double Sampler::temperature() const {
  if (options_.dynatemp_range <= 0) return options_.temperature;
  const double low = std::max(0.0, double{options_.temperature} - options_.dynatemp_range);
  const double high = double{options_.temperature} + options_.dynatemp_range;
  const double share = std::max(candidates_.entropy() / same_math::log(static_cast<double>(candidates_.size())),
                                std::numeric_limits<double>::min());
  const double power = same_math::exp(same_math::log(share) * options_.dynatemp_exponent);
  return low + (high - low) * std::min<double>(power, kLargest);
}

Token Sampler::draw(size_t position) {
  const double number = uniform(options_.seed, position);
  next_state_ = *state_;
  drawn_ = options_.mirostat != 0 ? draw_by_mirostat(options_, vocabulary_, candidates_, number, next_state_)
           : adaptive_            ? draw_by_adaptive_p(options_, candidates_, number, next_state_)
                                  : candidates_.draw(number);
  return candidates_.token(drawn_);
}

TokenLogprobs Sampler::logprobs(int top_logprobs) const {
  const std::vector<double> shares = candidates_.probabilities();
  const auto entry = [&](size_t index) {
    return Logprob{candidates_.token(index), static_cast<float>(std::min(same_math::log(shares[index]), 0.0))};
  };
  TokenLogprobs result = {.chosen = entry(drawn_), .after_sampling = true};
  for (int i = 0; i < top_logprobs && i < std::ssize(shares) && shares[i] > 0; ++i) result.top_k.push_back(entry(i));
  return result;
}

}  // namespace quern
