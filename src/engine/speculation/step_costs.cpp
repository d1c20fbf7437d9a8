#include "engine/speculation/step_costs.h"

#include <algorithm>
#include <cmath>

namespace quern {
namespace {

// A step of a few tokens is bound by memory, and one of many by compute.
constexpr std::array kDefaultGrowth = {0.1, 0.17, 0.33, 0.5, 0.6, 0.65, 0.69, 0.69, 0.69, 0.69};
constexpr double kMinGrowth = 0.02;
constexpr double kMaxGrowth = 0.8;
// A step that was interrupted counts only as one that was this much slower than expected.
constexpr double kMaxSurprise = 0.25;
constexpr double kMinRate = 0.06;
// Estimates drift back, so that a few slow steps do not rule drafts out for good.
constexpr double kDrift = 0.001;

// How much of a doubling lies below `tokens`.
double share(int doubling, int tokens) { return std::clamp(std::log2(tokens) - doubling, 0.0, 1.0); }

}  // namespace

StepCosts::StepCosts() : growth_(kDefaultGrowth) {}

double StepCosts::of_step(int tokens) const {
  double logarithm = 0;
  for (int i = 0; i < kDoublings && 1 << i < tokens; ++i) logarithm += growth_[i] * share(i, tokens);
  return std::exp(logarithm) * std::max(1.0, static_cast<double>(tokens) / (1 << kDoublings));
}

void StepCosts::record_step(int tokens, int sequences, double seconds) {
  if (seconds <= 0) return;
  if (sequences == last_sequences_ && tokens != last_tokens_) {
    const double surprise = std::clamp(std::log(seconds / last_seconds_ * of_step(last_tokens_) / of_step(tokens)),
                                       -kMaxSurprise, kMaxSurprise);
    const double distance = std::max(1.0, std::abs(std::log2(tokens) - std::log2(last_tokens_)));
    for (int i = 0; i < kDoublings; ++i) {
      const double blame = (share(i, tokens) - share(i, last_tokens_)) / distance;
      evidence_[i] += std::abs(blame);
      const double rate = std::max(kMinRate, 1 / (evidence_[i] + 1));
      growth_[i] = std::clamp(growth_[i] + rate * blame * surprise, kMinGrowth, kMaxGrowth);
    }
  }
  for (int i = 0; i < kDoublings; ++i) growth_[i] += kDrift * (kDefaultGrowth[i] - growth_[i]);
  pass_ *= 1 - kDrift;

  const double unit = seconds / of_step(tokens);
  unit_seconds_ = unit_seconds_ == 0 ? unit : (unit_seconds_ + std::min(unit, 2 * unit_seconds_)) / 2;
  last_tokens_ = tokens;
  last_sequences_ = sequences;
  last_seconds_ = seconds;
}

void StepCosts::record_passes(int passes, double seconds) {
  if (unit_seconds_ == 0) return;
  const double cost = std::min(seconds / passes / unit_seconds_, 4 * pass_);
  passes_timed_ = std::min(passes_timed_ + 1, 8);
  pass_ += (cost - pass_) / passes_timed_;
}

}  // namespace quern
