#include "engine/sampling/feedback.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

#include "base/same_math.h"

namespace quern {
namespace {

// Mirostat 1 fits Zipf's law to the first ranks, and takes the top-k that gives this surprise under that law.
size_t zipf_top_k(const Candidates& candidates, int vocabulary, double max_surprise) {
  constexpr size_t kFittedRanks = 100;
  if (candidates.size() == 1) return 1;
  double products = 0;
  double squares = 0;
  for (size_t rank = 1; rank < std::min(kFittedRanks, candidates.size()); ++rank) {
    const double step = same_math::log(1 + 1.0 / rank);
    products += step * (candidates.log_weight(rank - 1) - candidates.log_weight(rank));
    squares += step * step;
  }
  const double exponent = products / squares;
  const double log_vocabulary = same_math::log(vocabulary);
  const double tail = 1 - same_math::exp((1 - exponent) * log_vocabulary);
  const double scale = tail == 0 ? 1 / log_vocabulary : (exponent - 1) / tail;
  const double count = same_math::exp((same_math::log(scale) + max_surprise * std::numbers::ln2) / exponent);
  return count < static_cast<double>(candidates.size()) ? static_cast<size_t>(count) : candidates.size();
}

}  // namespace

size_t draw_by_mirostat(const SamplingOptions& options, int vocabulary, Candidates& candidates, double uniform,
                        SamplerState& state) {
  const double max_surprise = state.max_surprise.value_or(2.0 * options.mirostat_tau);
  if (options.mirostat == 1) {
    candidates.keep_top_k(zipf_top_k(candidates, vocabulary, max_surprise));
  } else {
    const double least = same_math::exp(-max_surprise * std::numbers::ln2);
    candidates.keep_top_k(
        std::ranges::count_if(candidates.probabilities(), [least](double share) { return share >= least; }));
  }
  const size_t drawn = candidates.draw(uniform);
  const double surprise = -same_math::log(candidates.probabilities()[drawn]) / std::numbers::ln2;
  state.max_surprise = max_surprise - options.mirostat_eta * (surprise - options.mirostat_tau);
  return drawn;
}

size_t draw_by_adaptive_p(const SamplingOptions& options, Candidates& candidates, double uniform, SamplerState& state) {
  // The logit of a token falls with its probability's distance from the aim, in these units.
  constexpr double kWidth = 0.3;
  constexpr double kSharpness = 10;
  const double mean = state.mean_probability.value_or(options.adaptive_target);
  const double aim = std::clamp(2.0 * options.adaptive_target - mean, 0.0, 1.0);
  const std::vector<double> shares = candidates.probabilities();
  std::unordered_map<Token, double> original;
  std::vector<Candidate> reshaped;
  reshaped.reserve(shares.size());
  for (size_t i = 0; i < shares.size(); ++i) {
    const double distance = std::abs(shares[i] - aim) / kWidth;
    reshaped.push_back({static_cast<float>(-kSharpness * distance * distance / (1 + distance)), candidates.token(i)});
    original[candidates.token(i)] = shares[i];
  }
  candidates.assign(std::move(reshaped));
  const size_t drawn = candidates.draw(uniform);
  state.mean_probability =
      options.adaptive_decay * mean + (1.0 - options.adaptive_decay) * original[candidates.token(drawn)];
  return drawn;
}

}  // namespace quern
