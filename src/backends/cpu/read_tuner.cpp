#include "backends/cpu/read_tuner.h"

#include <algorithm>
#include <cmath>

namespace quern::cpu {
namespace {

// Every other use is a trial at first, and later one in kTrialPeriod.
constexpr int kFirstUses = 64;
constexpr int kTrialPeriod = 64;
// A trial is compared with the use just before it, since a machine's speed drifts. An interruption can spoil either, so
// one trial counts for at most kLargestGain, and it takes three to win.
constexpr double kLargestGain = 0.08;
constexpr double kWinningLead = 0.2;
// A shape is rare if another is used more than this many times as often.
constexpr int kRareRatio = 3;

}  // namespace

void ReadTuner::record(double seconds_per_byte) {
  if (next_ == best_) {
    best_time_ = seconds_per_byte;
  } else {
    const double gain = std::clamp(std::log(best_time_ / seconds_per_byte), -kLargestGain, kLargestGain);
    leads_[next_] = std::max(leads_[next_] + gain, 0.0);
    if (leads_[next_] > kWinningLead) {
      best_ = next_;
      leads_ = {};
      uses_ = -1;
    }
  }
  uses_ = uses_ + 1 < kFirstUses + kTrialPeriod ? uses_ + 1 : kFirstUses;
  const bool trial = uses_ < kFirstUses ? uses_ % 2 == 1 : uses_ == kFirstUses + kTrialPeriod - 1;
  if (trial) trials_ = (trials_ + 1) % (kPolicies - 1);
  next_ = trial ? (best_ + 1 + trials_) % kPolicies : best_;
}

ReadTuners::Choice ReadTuners::choose(const Shape& shape, int tokens) {
  auto& [entries, most_used] = by_tokens_[tokens];
  Entry& entry = entries[shape];
  ++entry.uses;
  if (most_used == nullptr || entry.uses > most_used->uses) most_used = &entry;
  if (entry.uses * kRareRatio < most_used->uses) return {most_used->tuner.best(), nullptr};
  return {entry.tuner.next(), &entry.tuner};
}

}  // namespace quern::cpu
