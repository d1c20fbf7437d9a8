#include "base/load_balancer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quern {

void LoadBalancer::set_threads(int threads) {
  if (std::ssize(speeds_) != threads) speeds_.assign(threads, 1);
}

void LoadBalancer::divide(int64_t items, std::span<int64_t> ends) const {
  const double total = std::accumulate(speeds_.begin(), speeds_.end(), 0.0);
  double before = 0;
  for (size_t thread = 0; thread < speeds_.size(); ++thread)
    ends[thread] = std::llround(items * (before += speeds_[thread]) / total);
}

void LoadBalancer::learn(std::span<const int64_t> done) {
  // The weight of a moving average: quick enough to follow a thread to another core within a step, slow enough to
  // smooth out rounding to whole items.
  constexpr float kRate = 0.125F;
  // A thread that was descheduled still gets enough work for its speed to be measured again.
  constexpr float kSlowest = 0.1F;
  const float mean = static_cast<float>(std::accumulate(done.begin(), done.end(), int64_t{0})) / speeds_.size();
  if (mean < 4) return;  // too few items to tell
  for (size_t thread = 0; thread < speeds_.size(); ++thread)
    speeds_[thread] += kRate * (std::max(done[thread] / mean, kSlowest) - speeds_[thread]);
}

int64_t helper_claim(int64_t left, float ratio, bool owner_at_work) {
  // On average the owner is halfway through an item.
  if (owner_at_work && (left + 0.5F) * ratio < 1) return 0;
  // A third at equal speeds. A faster helper takes no more, since others may be coming too.
  const float part = std::min(ratio, 1.0F) / 3;
  return std::clamp<int64_t>(std::lround(left * part), 1, left);
}

}  // namespace quern
