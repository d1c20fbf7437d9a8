// The choice of read policy, on machines whose times are made up.
#include "backends/cpu/read_tuner.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace quern::test {
namespace {

class Machine {
 public:
  explicit Machine(int seed) : random_(seed) {}

  // The share of `uses` matmuls that took policy `quickest`, beside which the others take 15% longer. The machine's
  // speed drifts by 40%, each time has 3% of noise, and one matmul in 50 is interrupted.
  double share_of(size_t quickest, int uses) {
    int chosen = 0;
    for (int use = 0; use < uses; ++use) {
      const bool right = &tuner_.next() == &cpu::kReadPolicies[quickest];
      chosen += right ? 1 : 0;
      const double drift = 1.2 + 0.2 * std::sin(++clock_ / 100.0);
      const double noise = std::normal_distribution<double>(1, 0.03)(random_) * (random_() % 50 == 0 ? 5 : 1);
      tuner_.record((right ? 1 : 1.15) * drift * noise);
    }
    return static_cast<double>(chosen) / uses;
  }

 private:
  std::mt19937 random_;
  cpu::ReadTuner tuner_;
  int clock_ = 0;
};

TEST(ReadTuner, FindsTheQuickestPolicySoonAndKeepsToIt) {
  for (int seed = 0; seed < 100; ++seed) {
    Machine machine(seed);
    const size_t quickest = seed % cpu::kReadPolicies.size();
    machine.share_of(quickest, 128);
    EXPECT_GT(machine.share_of(quickest, 1000), 0.95) << seed;
  }
}

TEST(ReadTuner, AHeadTakesTheLayersPolicyWithinAFewSteps) {
  constexpr int kLayers = 16;
  for (const cpu::ReadPolicy& quickest : cpu::kReadPolicies) {
    cpu::ReadTuners tuners;
    const auto is_quickest = [&](int rows) {
      const auto [policy, tuner] = tuners.choose({WeightType::kQ4_0, rows, 2048}, 1);
      if (tuner != nullptr) tuner->record(&policy == &quickest ? 1 : 1.15);
      return &policy == &quickest;
    };
    for (int step = 0; step < 20; ++step) {
      for (int layer = 0; layer < kLayers; ++layer) is_quickest(2048);
      EXPECT_TRUE(is_quickest(128'000) || step < 2) << step;
    }
  }
}

TEST(ReadTuner, FollowsAMachineThatChanges) {
  Machine machine(1);
  machine.share_of(1, 1000);
  machine.share_of(3, 2000);
  EXPECT_GT(machine.share_of(3, 1000), 0.95);
}

}  // namespace
}  // namespace quern::test
